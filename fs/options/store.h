/* store.h: the options about the store that are no part of an s3_config. */
#pragma once

#include "transport/aws.h"

struct store_options {
	bool checksum_given;
	struct aws_options aws;
	struct aws_settings resolved; /* owns much of the s3_config */
};
