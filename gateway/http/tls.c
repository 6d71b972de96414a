#include "http/tls.h"

#include <fcntl.h>
#include <gnutls/x509.h>
#include <microhttpd.h>
#include <string.h>
#include <unistd.h>

#include "common/scoped_fd.h"

#define PEM_MAX MIB

static int read_file(const char *path, struct strbuf *out, struct err *err)
{
	SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
	char piece[4096];
	ssize_t len;

	if (fd < 0 && errno == EACCES)
		return err_set(err, -EACCES, "%s; let uid %u read it", strerror(EACCES), geteuid());
	if (fd < 0)
		return err_sys(err, "cannot open it");
	while ((len = read(fd, piece, sizeof(piece))) > 0) {
		strbuf_add(out, piece, len);
		if (out->failed)
			return err_nomem(err);
		if (out->len > PEM_MAX)
			return err_set(err, -EFBIG, "it is over 1 MiB; give a PEM file");
	}
	return len ? err_sys(err, "cannot read it") : 0;
}

/* The text ends at the first NUL, since libmicrohttpd takes it as a C string. */
static gnutls_datum_t datum_of(const struct strbuf *pem)
{
	return (gnutls_datum_t){ (unsigned char *)strbuf_str(pem), strlen(strbuf_str(pem)) };
}

static int check_cert(const struct strbuf *pem, struct err *err)
{
	const gnutls_datum_t text = datum_of(pem);
	gnutls_x509_crt_t cert;
	int status;

	if (gnutls_x509_crt_init(&cert))
		return err_nomem(err);
	status = gnutls_x509_crt_import(cert, &text, GNUTLS_X509_FMT_PEM);
	gnutls_x509_crt_deinit(cert);
	if (status)
		return err_set(err, -EINVAL, "it holds no valid certificate; give one in PEM form");
	return 0;
}

static int check_key(const struct strbuf *pem, struct err *err)
{
	const gnutls_datum_t text = datum_of(pem);
	gnutls_x509_privkey_t key;
	int status;

	if (gnutls_x509_privkey_init(&key))
		return err_nomem(err);
	status = gnutls_x509_privkey_import2(key, &text, GNUTLS_X509_FMT_PEM, NULL, 0);
	gnutls_x509_privkey_deinit(key);
	if (status && strstr(strbuf_str(pem), "ENCRYPTED"))
		return err_set(err, -EINVAL, "it has a passphrase; remove that with openssl pkey");
	if (status)
		return err_set(err, -EINVAL, "it holds no valid private key; give one in PEM form");
	return 0;
}

static int check_pair(const struct tls_identity *identity, struct err *err)
{
	const gnutls_datum_t cert = datum_of(&identity->cert), key = datum_of(&identity->key);
	gnutls_certificate_credentials_t pair;
	int status;

	if (gnutls_certificate_allocate_credentials(&pair))
		return err_nomem(err);
	status = gnutls_certificate_set_x509_key_mem(pair, &cert, &key, GNUTLS_X509_FMT_PEM);
	gnutls_certificate_free_credentials(pair);
	if (status == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
		return err_set(err, -EINVAL,
			       "they do not match; give the key of the file's first certificate");
	if (status < 0)
		return err_set(err, -EINVAL, "cannot use them: %s", gnutls_strerror(status));
	return 0;
}

static int load(const char *cert_path, const char *key_path, struct tls_identity *identity,
		struct err *err)
{
	int ret = read_file(cert_path, &identity->cert, err) ?: check_cert(&identity->cert, err);

	if (ret)
		return err_wrap(err, ret, TLS_CERT_FLAG " %s", cert_path);
	ret = read_file(key_path, &identity->key, err) ?: check_key(&identity->key, err);
	if (ret)
		return err_wrap(err, ret, TLS_KEY_FLAG " %s", key_path);
	ret = check_pair(identity, err);
	if (ret)
		err_prefix(err, TLS_CERT_FLAG " %s and " TLS_KEY_FLAG " %s", cert_path, key_path);
	return ret;
}

int tls_identity_load(const char *cert_path, const char *key_path, struct tls_identity *out,
		      struct err *err)
{
	struct tls_identity identity = { 0 };
	int ret;

	if (MHD_is_feature_supported(MHD_FEATURE_TLS) != MHD_YES)
		return err_set(err, -EOPNOTSUPP,
			       "this libmicrohttpd was built without TLS; install one that has it");
	ret = load(cert_path, key_path, &identity, err);
	if (ret)
		tls_identity_free(&identity);
	else
		*out = identity;
	return ret;
}

void tls_identity_free(struct tls_identity *identity)
{
	strbuf_free(&identity->cert);
	strbuf_free(&identity->key);
}
