#include "url.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "base/strbuf.h"

/* If @url has the part @which, append @before and that part to @out, and return true. */
static bool add_part(struct strbuf *out, const char *before, CURLU *url, CURLUPart which)
{
	char *part = NULL;
	bool found = !curl_url_get(url, which, &part, CURLU_NO_DEFAULT_PORT) && *part;

	if (found)
		strbuf_printf(out, "%s%s", before, part);
	curl_free(part);
	return found;
}

static uint16_t port_of(CURLU *url)
{
	uint64_t port = 0;
	char *text = NULL;

	if (!curl_url_get(url, CURLUPART_PORT, &text, CURLU_DEFAULT_PORT))
		parse_u64(text, &port);
	curl_free(text);
	return port;
}

static int take_apart(CURLU *url, struct http_url *out)
{
	struct strbuf origin = { 0 }, host = { 0 }, target = { 0 };
	const char *name;
	bool fit;

	add_part(&origin, "", url, CURLUPART_SCHEME);
	fit = strcmp(strbuf_str(&origin), "http") == 0 || strcmp(strbuf_str(&origin), "https") == 0;
	fit = fit && !add_part(&host, "", url, CURLUPART_USER) &&
	      !add_part(&host, "", url, CURLUPART_PASSWORD) &&
	      add_part(&host, "", url, CURLUPART_HOST);
	name = strbuf_str(&host);
	strbuf_printf(&origin, "://%s", name);
	add_part(&origin, ":", url, CURLUPART_PORT);
	add_part(&target, "", url, CURLUPART_PATH);
	add_part(&target, "?", url, CURLUPART_QUERY);
	out->origin = origin.data;
	out->host = *name == '[' ? strndup(name + 1, host.len - 2) : strdup(name);
	out->target = target.data;
	out->port = port_of(url);
	fit &= !host.failed;
	strbuf_free(&host);
	if (origin.failed || !out->host || target.failed)
		return -ENOMEM;
	return fit && out->target ? 0 : -EINVAL;
}

int http_url_parse(const char *text, struct http_url *out)
{
	CURLU *url = curl_url();
	int ret = -ENOMEM;

	*out = (struct http_url){ 0 };
	if (url)
		ret = curl_url_set(url, CURLUPART_URL, text, 0) ? -EINVAL : take_apart(url, out);
	curl_url_cleanup(url);
	if (ret)
		http_url_free(out);
	return ret;
}

void http_url_free(struct http_url *url)
{
	free(url->target);
	free(url->host);
	free(url->origin);
	*url = (struct http_url){ 0 };
}
