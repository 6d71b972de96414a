#include "multipart.h"

#include <inttypes.h>
#include <string.h>

#include "checksums.h"
#include "common.h"
#include "metadata.h"
#include "object.h"
#include "tags_acls.h"
#include "transport/xml.h"

/*
 * The checksum algorithm to declare for the whole upload. MinIO refuses UploadPartCopy in an upload
 * that has declared one, so none is declared if parts may be copied. Each part that we send still
 * carries its own checksum for the store to verify.
 */
static enum checksum_kind declared_checksum(const struct s3_call *call)
{
	return call->req->will_copy ? CHECKSUM_NONE : s3_checksum(call->s3);
}

void s3_build_upload_start(struct s3_call *call, struct fields *query)
{
	enum checksum_kind kind = declared_checksum(call);

	fields_add(query, "uploads", "");
	s3_write_meta(call);
	if (kind != CHECKSUM_NONE)
		fields_add(&call->attempt.headers, "x-amz-checksum-algorithm",
			   checksum_info(kind)->name);
	/* CRC64NVME is always of type FULL_OBJECT, but some stores want the type stated. */
	if (kind == CHECKSUM_CRC64NVME)
		fields_add(&call->attempt.headers, "x-amz-checksum-type", "FULL_OBJECT");
}

int s3_read_upload_start(struct s3_call *call)
{
	s3_note_checksum_echo(call, *s3_reply_header(call, "x-amz-checksum-algorithm"));
	s3_note_sent_tags_and_grants(call);
	return s3_read_result(call);
}

void s3_build_upload_part(struct s3_call *call, struct fields *query)
{
	fields_addf(query, "partNumber", "%u", call->req->part_index + 1);
	s3_add_payload(call);
}

int s3_read_upload_part(struct s3_call *call)
{
	struct store_part *part = &call->req->reply.part;

	memcpy(part->checksum, call->checksum, sizeof(part->checksum));
	return s3_check_checksum_echo(call) ?: s3_read_etag(call, part->etag);
}

void s3_build_upload_finish(struct s3_call *call, struct fields *query)
{
	enum checksum_kind kind = declared_checksum(call);
	struct strbuf *xml = &call->attempt.xml;

	s3_add_conditions(call);
	s3_add_comparison(call);
	fields_add(&call->attempt.headers, "content-type", "application/xml");
	if (kind == CHECKSUM_CRC64NVME)
		fields_add(&call->attempt.headers, "x-amz-checksum-type", "FULL_OBJECT");
	/*
	 * The reply to UploadPartCopy does not say how many bytes were copied, so have the store
	 * check the size of the whole object.
	 */
	if (call->req->will_copy)
		fields_addf(&call->attempt.headers, "x-amz-mp-object-size", "%" PRIu64,
			    call->req->size);
	strbuf_puts(xml,
		    "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
	for (unsigned i = 0; i < call->req->part_count; i++) {
		const struct store_part *part = &call->req->parts[i];

		strbuf_printf(xml, "<Part><PartNumber>%u</PartNumber><ETag>\"", i + 1);
		xml_escape(xml, part->etag);
		strbuf_puts(xml, "\"</ETag>");
		if (kind != CHECKSUM_NONE)
			strbuf_printf(xml, "<Checksum%s>%s</Checksum%s>", checksum_info(kind)->name,
				      part->checksum, checksum_info(kind)->name);
		strbuf_puts(xml, "</Part>");
	}
	strbuf_puts(xml, "</CompleteMultipartUpload>");
	call->http.body = xml->data;
	call->http.body_len = xml->len;
}
