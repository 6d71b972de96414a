#include "keys.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "transport/xml.h"

bool aws_is_text(const char *text, bool with_blanks)
{
	for (const char *p = text; *p; p++)
		if (iscntrl((unsigned char)*p) || (*p == ' ' && !with_blanks))
			return false;
	return *text;
}

int aws_keys_create(const char *access_key, const char *secret_key, const char *token,
		    struct aws_keys **out, struct err *err)
{
	struct aws_keys *keys;
	size_t size;
	char *end;

	token = token ?: "";
	if (!access_key || !aws_is_text(access_key, false))
		return err_set(err, -EBADMSG, "no usable AccessKeyId");
	if (!secret_key || !aws_is_text(secret_key, true))
		return err_set(err, -EBADMSG, "no usable SecretAccessKey");
	if (*token && !aws_is_text(token, false))
		return err_set(err, -EBADMSG, "no usable SessionToken");
	size = strlen(access_key) + strlen(secret_key) + strlen(token) + 3;
	keys = calloc(1, sizeof(*keys) + size);
	if (!keys)
		return err_nomem(err);
	keys->references = 1;
	keys->size = size;
	keys->access_key = keys->text;
	keys->secret_key = end = stpcpy(keys->text, access_key) + 1;
	end = stpcpy(end, secret_key) + 1;
	keys->token = stpcpy(end, token) > end ? end : NULL;
	*out = keys;
	return 0;
}

struct aws_keys *aws_keys_get(struct aws_keys *keys)
{
	if (keys)
		keys->references++;
	return keys;
}

void aws_keys_put(struct aws_keys *keys)
{
	if (!keys || --keys->references)
		return;
	explicit_bzero(keys->text, keys->size);
	free(keys);
}

bool aws_keys_equal(const struct aws_keys *a, const struct aws_keys *b)
{
	return a->size == b->size && memcmp(a->text, b->text, a->size) == 0;
}

static int get_key(const struct aws_ini *ini, struct aws_section section, const char *key,
		   bool with_blanks, const struct aws_entry **out, struct err *err)
{
	int ret = aws_ini_get(ini, section, "", key, out, err);

	if (*out && !aws_is_text((*out)->value, with_blanks))
		return aws_ini_error(err, *out, "%s holds a stray blank or control; paste it again",
				     key);
	return ret;
}

int aws_keys_from_ini(const struct aws_ini *ini, struct aws_section section, struct aws_keys **out,
		      struct err *err)
{
	const struct aws_entry *id, *secret, *token;
	int ret = get_key(ini, section, "aws_access_key_id", false, &id, err);

	ret = ret ?: get_key(ini, section, "aws_secret_access_key", true, &secret, err);
	ret = ret ?: get_key(ini, section, "aws_session_token", false, &token, err);
	if (ret || (!id && !secret))
		return ret;
	if (!id || !secret)
		return aws_ini_error(err, id ?: secret, "this profile has half a key pair; add %s",
				     id ? "aws_secret_access_key" : "aws_access_key_id");
	return aws_keys_create(id->value, secret->value, token ? token->value : NULL, out, err);
}

/* Parse an RFC 3339 time. One without a time zone is ambiguous, and is rejected. */
static bool parse_time(const char *text, time_t *out)
{
	struct tm tm = { 0 };
	const char *rest = strptime(text, "%Y-%m-%d", &tm);
	long offset;

	rest = rest && *rest && strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M:%S", &tm) : NULL;
	if (rest && *rest == '.')
		rest += 1 + strspn(rest + 1, "0123456789");
	rest = rest ? strptime(rest, "%z", &tm) : NULL;
	if (!rest || *rest)
		return false;
	offset = tm.tm_gmtoff;
	*out = timegm(&tm) - offset;
	return true;
}

static int from_fields(const struct fields *fields, struct aws_keys **out, struct err *err)
{
	const char *token = fields_get(fields, "SessionToken") ?: fields_get(fields, "Token");
	const char *expiration = fields_get(fields, "Expiration") ?: "";
	time_t expire_at = 0;
	int ret;

	if (fields_error(fields))
		return err_nomem(err);
	if (*expiration && !parse_time(expiration, &expire_at))
		return err_set(err, -EBADMSG,
			       "an Expiration that is not like 2030-01-31T12:00:00Z");
	ret = aws_keys_create(fields_get(fields, "AccessKeyId"),
			      fields_get(fields, "SecretAccessKey"), token, out, err);
	if (!ret)
		/* Programs in Go write "never" as the year 1, which gives a negative time. */
		(*out)->expire_at = MAX(expire_at, 0);
	return ret;
}

static int read_object(json_t *object, struct fields *out, struct err *err)
{
	const char *name;
	json_t *value;

	if (!json_is_object(object))
		return err_set(err, -EBADMSG, "something other than one JSON object");
	json_object_foreach(object, name, value) {
		if (strcasecmp(name, "Version") == 0 && json_number_value(value) != 1 &&
		    strcmp(json_string_value(value) ?: "", "1") != 0)
			return err_set(err, -EBADMSG, "a Version other than 1");
		/*
		 * Store a non-string value as "\n". If we need that field, validation then rejects
		 * the control character. If we do not, the value does no harm.
		 */
		if (!json_is_null(value))
			fields_add(out, name, json_string_value(value) ?: "\n");
	}
	return 0;
}

int aws_keys_from_json(const struct strbuf *json, struct aws_keys **out, struct err *err)
{
	const char *text = strbuf_str(json), *start = skip_prefix(text, "\ufeff") ?: text;
	json_t *root = json_loadb(start, json->len - (start - text), JSON_REJECT_DUPLICATES, NULL);
	struct fields fields = { 0 };
	int ret = read_object(root, &fields, err) ?: from_fields(&fields, out, err);

	fields_free(&fields);
	json_decref(root);
	return ret;
}

static int on_element(void *fields, const char *path, char *text)
{
	const char *inside = strstr(path, "Result/Credentials/");

	if (inside)
		fields_add(fields, strrchr(inside, '/') + 1, aws_trim(text));
	return 0;
}

int aws_keys_from_xml(const struct strbuf *xml, struct aws_keys **out, struct err *err)
{
	struct fields fields = { 0 };
	int ret = xml_parse(strbuf_str(xml), xml->len, on_element, &fields);

	ret = ret ? err_set(err, ret, "something other than STS's XML")
		  : from_fields(&fields, out, err);
	fields_free(&fields);
	return ret;
}

int aws_keys_sign(const struct aws_keys *keys, const struct sigv4_request *request,
		  struct fields *headers)
{
	struct strbuf authorization = { 0 };
	int ret;

	if (keys->token)
		fields_add(headers, "x-amz-security-token", keys->token);
	ret = sigv4_authorization(&authorization, request, keys->access_key, keys->secret_key);
	fields_add(headers, "authorization", strbuf_str(&authorization));
	strbuf_free(&authorization);
	return ret;
}
