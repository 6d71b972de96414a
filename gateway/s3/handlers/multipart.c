#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "s3/operations.h"
#include "s3/request/reply.h"

struct choices {
	struct s3_error *error;
	struct part_choice *parts; /* room for PART_NUMBER_MAX */
	size_t count;
	struct part_choice next;
};

static int read_plan(struct request *req, struct sum_plan *plan)
{
	const char *type = request_header(req, SUM_TYPE_HEADER);
	int ret;

	*plan = (struct sum_plan){ 0 };
	ret = request_sum_kind(req, &plan->kind);
	if (ret || !plan->kind)
		return ret;
	plan->composite = plan->kind != CHECKSUM_CRC64NVME;
	if (!type || strcasecmp(type, sum_type_name(plan->composite)) == 0)
		return 0;
	plan->composite = false;
	if (!sum_is_crc(plan->kind) || strcasecmp(type, sum_type_name(false)) != 0)
		return s3_error_set(&req->error, S3_ERR_INVALID_REQUEST,
				    "there is no %s checksum of type %s",
				    checksum_info(plan->kind)->name, type);
	return 0;
}

static struct strbuf *start_result(struct request *req, const char *root)
{
	struct strbuf *xml = reply_document(req, root);

	xml_object_name(xml, &req->name);
	return xml;
}

int op_create_upload(struct request *req)
{
	char id[UPLOAD_ID_SIZE];
	struct sum_plan plan;
	struct strbuf *xml;
	int ret = read_plan(req, &plan) ?: request_gather_stored(req);

	if (!ret)
		ret = req->backend->ops->create_upload(req->backend, &req->name, &req->stored,
						       &plan, id, &req->error);
	if (ret)
		return ret;
	if (plan.kind) {
		fields_add(&req->reply.headers, SUM_ALGORITHM_HEADER,
			   checksum_info(plan.kind)->name);
		fields_add(&req->reply.headers, SUM_TYPE_HEADER, sum_type_name(plan.composite));
	}
	xml = start_result(req, "InitiateMultipartUploadResult");
	xml_text(xml, "UploadId", id);
	xml_close(xml, "InitiateMultipartUploadResult");
	return 0;
}

static int take_detail(struct choices *choices, const char *name, const char *text)
{
	const char *algorithm = skip_prefix(name, "Checksum");
	struct part_choice *part = &choices->next;
	uint64_t number;

	if (strcmp(name, "PartNumber") == 0) {
		if (parse_u64(text, &number) || !number || number > PART_NUMBER_MAX)
			return s3_error_set(choices->error, S3_ERR_INVALID_PART,
					    "PartNumber must be from 1 to %d", PART_NUMBER_MAX);
		part->number = number;
	} else if (strcmp(name, "ETag") == 0) {
		text += *text == '"';
		snprintf(part->etag, sizeof(part->etag), "%.*s", (int)strcspn(text, "\""), text);
	} else if (algorithm && *text) {
		enum checksum_kind kind = checksum_by_name(algorithm);

		if (!kind || sum_parse(kind, text, &part->sum))
			return s3_error_set(choices->error, S3_ERR_INVALID_PART,
					    "%s is unknown or malformed", name);
	}
	return 0;
}

static int take_element(void *ctx, const char *path, char *text)
{
	const char *rest = skip_prefix(path, "CompleteMultipartUpload/Part");
	struct choices *choices = ctx;

	if (rest && *rest == '/')
		return take_detail(choices, rest + 1, text);
	if (!rest || *rest)
		return 0;
	if (!choices->next.number || !choices->next.etag[0])
		return s3_error_set(choices->error, S3_ERR_MALFORMED_XML,
				    "a Part needs a PartNumber and an ETag");
	/* As the numbers rise, there cannot be more parts than there is room for. */
	if (choices->count && choices->next.number <= choices->parts[choices->count - 1].number)
		return s3_error_set(choices->error, S3_ERR_INVALID_PART_ORDER,
				    "part %u is out of order", choices->next.number);
	choices->parts[choices->count++] = choices->next;
	choices->next = (struct part_choice){ 0 };
	return 0;
}

static int complete(struct request *req, const struct choices *choices, struct object_info *out)
{
	const char *size = request_header(req, "x-amz-mp-object-size");
	struct complete_request wanted = {
		.name = req->name,
		.upload_id = request_param(req, "uploadId"),
		.parts = choices->parts,
		.count = choices->count,
		.conditions = request_conditions(req),
		.size = SIZE_UNKNOWN,
	};

	if (!choices->count)
		return s3_error_set(&req->error, S3_ERR_MALFORMED_XML, "the body names no part");
	if (size && parse_u64(size, &wanted.size))
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
				    "x-amz-mp-object-size is not a number");
	return sum_from_headers(&req->headers, &wanted.sum, &req->error)
		       ?: req->backend->ops->complete_upload(req->backend, &wanted, out,
							     &req->error);
}

int op_complete_upload(struct request *req)
{
	struct choices choices = { .error = &req->error };
	struct object_info info;
	struct strbuf *xml;
	int ret;

	choices.parts = reallocarray(NULL, PART_NUMBER_MAX, sizeof(*choices.parts));
	if (!choices.parts)
		return s3_error_nomem(&req->error);
	ret = request_parse_document(req, take_element, &choices) ?: complete(req, &choices, &info);
	free(choices.parts);
	if (ret)
		return ret;
	xml = start_result(req, "CompleteMultipartUploadResult");
	xml_etag(xml, info.etag);
	xml_sum(xml, &info.sum);
	if (info.sum.kind)
		xml_text(xml, "ChecksumType", sum_type_name(info.sum.parts));
	xml_close(xml, "CompleteMultipartUploadResult");
	return 0;
}

int op_abort_upload(struct request *req)
{
	req->reply.status = 204;
	return req->backend->ops->abort_upload(req->backend, &req->name,
					       request_param(req, "uploadId"), &req->error);
}
