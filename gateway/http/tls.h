/*
 * tls.h: loading the TLS certificate and private key. They are checked here, before libmicrohttpd
 * gets them, so that the error can say which of the two is wrong and how.
 */
#pragma once

#include "base/err.h"
#include "base/strbuf.h"

#define TLS_CERT_FLAG "--tls-cert"
#define TLS_KEY_FLAG "--tls-key"
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

/* The contents of the two PEM files. */
struct tls_identity {
	struct strbuf cert, key;
};

/* *@out is set only on success. */
int tls_identity_load(const char *cert_path, const char *key_path, struct tls_identity *out,
		      struct err *err);
void tls_identity_free(struct tls_identity *identity); /* does nothing if @identity is all zero */
