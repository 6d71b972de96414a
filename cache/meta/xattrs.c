/* Converting extended attributes between a field of the metadata and a JSON object. */
#include "cache/xattrs.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

json_t *xattrs_unpack(const struct fields *meta)
{
	char *text = strdup(fields_get(meta, META_XATTRS) ?: "");
	json_t *packed;
	bool out_of_memory;

	if (!text)
		return NULL;
	/*
	 * When memory runs out, the JSON library (jansson) reports a syntax error or silently omits
	 * values. Only errno reveals the real cause.
	 */
	errno = 0;
	packed = uri_decode(text, false) ? NULL : json_loads(text, 0, NULL);
	out_of_memory = errno == ENOMEM;
	free(text);
	if (json_is_object(packed) && !out_of_memory)
		return packed;
	json_decref(packed);
	return out_of_memory ? NULL : json_object();
}

int xattrs_pack(struct fields *meta, const json_t *packed)
{
	char *text = json_dumps(packed, JSON_COMPACT | JSON_SORT_KEYS);
	struct strbuf encoded = { 0 };
	int ret;

	if (!text)
		return -ENOMEM;
	uri_encode_path(&encoded, text);
	if (json_object_size(packed))
		fields_set(meta, META_XATTRS, strbuf_str(&encoded));
	else
		fields_remove(meta, META_XATTRS);
	ret = strbuf_error(&encoded);
	strbuf_free(&encoded);
	free(text);
	return ret;
}
