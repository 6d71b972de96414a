#include "record.h"

#include <endian.h>
#include <string.h>

void record_put_object(struct strbuf *out, const struct store_object *object)
{
	uint64_t numbers[] = { htole64(object->size), htole64(object->mtime) };

	strbuf_add(out, numbers, sizeof(numbers));
	strbuf_add(out, object->etag, strlen(object->etag) + 1);
}

void record_put_meta(struct strbuf *out, const struct fields *meta)
{
	for (size_t i = 0; i < meta->count; i++) {
		strbuf_add(out, meta->items[i].name, strlen(meta->items[i].name) + 1);
		strbuf_add(out, meta->items[i].value, strlen(meta->items[i].value) + 1);
	}
	out->failed |= meta->failed;
}

bool record_get_object(const char *data, size_t len, struct store_object *out)
{
	uint64_t numbers[2];

	if (len <= sizeof(numbers) || len > sizeof(numbers) + sizeof(out->etag) || data[len - 1])
		return false;
	memcpy(numbers, data, sizeof(numbers));
	*out = (struct store_object){ .size = le64toh(numbers[0]), .mtime = le64toh(numbers[1]) };
	memcpy(out->etag, data + sizeof(numbers), len - sizeof(numbers));
	return true;
}

bool record_get_meta(const char *data, size_t len, struct fields *out)
{
	const char *end = data + len;

	if (len && end[-1])
		return false;
	while (data < end) {
		const char *value = data + strlen(data) + 1;

		if (value == end)
			return false;
		fields_add(out, data, value);
		data = value + strlen(value) + 1;
	}
	return !fields_error(out);
}
