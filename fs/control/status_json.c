#include "status_json.h"

json_t *json_text(const char *text)
{
	struct strbuf encoded = { 0 };
	json_t *value;

	if (utf8_valid(text))
		return json_string(text);
	uri_encode_path(&encoded, text);
	value = json_string(strbuf_str(&encoded));
	strbuf_free(&encoded);
	return value;
}
