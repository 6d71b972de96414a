#include "journal_record.h"

#include <endian.h>
#include <string.h>

#include "cache_dir.h"

/* The numbers are little-endian. */
struct record_header {
	char magic[8];
	uint32_t crc; /* of the rest of the header, and the fields */
	uint32_t fields_len;
	uint64_t segment, offset, sequence, oldest, data_len;
	uint32_t data_crc, unused;
};

#define CHECKED_FROM offsetof(struct record_header, fields_len)

int record_encode(const struct journal_record *record, struct record_head *head, struct strbuf *out)
{
	struct record_header header = {
		.segment = htole64(head->segment),
		.offset = htole64(head->offset),
		.sequence = htole64(record->sequence),
		.oldest = htole64(head->oldest),
		.data_len = htole64(record->data.len),
		.data_crc = htole32(record->data.crc),
	};

	strbuf_add(out, &header, sizeof(header));
	for (size_t i = 0; i < record->fields.count; i++) {
		const struct field *field = &record->fields.items[i];

		strbuf_add(out, field->name, strlen(field->name) + 1);
		strbuf_add(out, field->value, strlen(field->value) + 1);
	}
	if (strbuf_error(out) || fields_error(&record->fields))
		return -ENOMEM;
	memcpy(header.magic, JOURNAL_MAGIC, sizeof(header.magic));
	header.fields_len = htole32(out->len - sizeof(header));
	memcpy(out->data, &header, sizeof(header));
	header.crc = htole32(cache_crc32c(out->data + CHECKED_FROM, out->len - CHECKED_FROM));
	memcpy(out->data, &header, sizeof(header));
	head->len = out->len;
	return 0;
}

static int decode_fields(const char *text, const char *end, struct fields *out)
{
	if (text < end && end[-1])
		return -EBADMSG;
	while (text < end) {
		const char *value = text + strlen(text) + 1;

		if (value == end)
			return -EBADMSG;
		fields_add(out, text, value);
		text = value + strlen(value) + 1;
	}
	return fields_error(out);
}

int record_decode(const char *bytes, uint64_t size, struct record_head *head,
		  struct journal_record *out)
{
	const char *start = bytes + head->offset;
	uint64_t left = size - head->offset;
	struct record_header header;

	if (left < sizeof(header))
		return -EBADMSG;
	memcpy(&header, start, sizeof(header));
	head->len = sizeof(header) + le32toh(header.fields_len);
	if (memcmp(header.magic, JOURNAL_MAGIC, sizeof(header.magic)) != 0 ||
	    le64toh(header.segment) != head->segment || le64toh(header.offset) != head->offset ||
	    head->len > left || le64toh(header.data_len) > left - head->len ||
	    le32toh(header.crc) != cache_crc32c(start + CHECKED_FROM, head->len - CHECKED_FROM))
		return -EBADMSG;
	head->oldest = le64toh(header.oldest);
	out->sequence = le64toh(header.sequence);
	out->data = (struct journal_extent){ .offset = head->offset + head->len,
					     .len = le64toh(header.data_len),
					     .crc = le32toh(header.data_crc) };
	return decode_fields(start + sizeof(header), start + head->len, &out->fields);
}
