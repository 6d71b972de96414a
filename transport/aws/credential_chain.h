/*
 * credential_chain.h: chooses the source of credentials, in the order that the AWS tools use.
 * It only reads settings: nothing is run or sent until keys are fetched (fetch.h).
 */
#pragma once

#include "aws/config/lookup.h"

/*
 * Choose the source of keys for the endpoint and region in @store.
 * Return: the source, or NULL with the reason in @lookup->err.
 */
struct aws_source *aws_choose_source(struct aws_lookup *lookup, const struct aws_settings *store);
void aws_source_free(struct aws_source *source); /* takes NULL */
