/*
 * tls.h: the certificate and key that libmicrohttpd is given, checked first so that an operator
 * learns which of them is wrong.
 */
#pragma once

#include "base/err.h"
#include "base/strbuf.h"

#define TLS_CERT_FLAG "--tls-cert"
#define TLS_KEY_FLAG "--tls-key"
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct tls_identity { /* in PEM */
	struct strbuf cert, key;
};

/* *@out is set only on success. */
int tls_identity_load(const char *cert_path, const char *key_path, struct tls_identity *out,
		      struct err *err);
void tls_identity_free(struct tls_identity *identity); /* harmless if it is zeroed */
