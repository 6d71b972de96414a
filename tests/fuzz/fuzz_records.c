/*
 * Fuzzes the records that the gateway keeps on disk, as a crash, a bad disk or a person may leave
 * them.
 *
 * The input's first line names a kind of file (see fuzz_one()), and the rest is the record to give
 * that file. $STAMP is replaced by the file's size and mtime, without which the gateway would treat
 * the record as out of date. The gateway is then restarted, and must serve requests.
 */
#include "gateway_fixture.h"

#include <stdio.h>
#include <sys/xattr.h>

#include "backend/dir/files/xattr_record.h"

#define UPLOADS ".s3rdma/v1/uploads/"
#define COMPLETE                                                                                   \
	"POST /b/u?uploadId=$ID\n\n<CompleteMultipartUpload><Part><PartNumber>1</PartNumber>"      \
	"<ETag>$ETAG</ETag></Part></CompleteMultipartUpload>"

static unsigned serve(const char *request)
{
	return fixture_request(input_of(request));
}

static void try_format(struct input text)
{
	struct strbuf written = { 0 };
	struct fields record = { 0 };

	if (!record_parse(text.data, text.len, &record)) {
		record_format(&record, &written);
		require(same_bytes(input_in(&written), text));
	}
	strbuf_free(&written);
	fields_free(&record);
}

static void set_record(const char *path, struct input text)
{
	struct fields variables = { 0 };
	struct strbuf record = { 0 };
	struct stat st;

	require(stat(path, &st) == 0);
	fields_addf(&variables, "STAMP", "%jd %jd.%09ld", (intmax_t)st.st_size,
		    (intmax_t)st.st_mtim.tv_sec, st.st_mtim.tv_nsec);
	expand(text, &variables, &record);
	require(!setxattr(path, RECORD_XATTR, strbuf_str(&record), MIN(record.len, RECORD_MAX + 1),
			  0));
	strbuf_free(&record);
	fields_free(&variables);
	fixture_restart();
}

static void try_file(struct input text)
{
	unsigned status;

	set_record(fixture_path("b/k"), text);
	status = serve("GET /b/k\nx-amz-checksum-mode: ENABLED");
	require(status == 200 || status == 500);
	if (serve("PUT /b/copy\nx-amz-copy-source: b/k") == 200)
		require(serve("GET /b/copy\nif-match: $ETAG") == 200);
	require(serve("GET /b?list-type=2&encoding-type=url") == 200);
	require(serve("DELETE /b/k") == 204);
}

static void try_marker(struct input text)
{
	set_record(fixture_path("b/d"), text);
	serve("HEAD /b/d/\nx-amz-checksum-mode: ENABLED");
	serve("GET /b?list-type=2&encoding-type=url");
	require(serve("GET /b/d/e/f") == 200);
	require(serve("DELETE /b/d/e/f") == 204);
}

/* Whatever the record of a part says, the upload can be either completed or aborted. */
static void try_part(struct input text)
{
	set_record(fixture_path(UPLOADS "%s/00001", fixture_upload_id()), text);
	serve("GET /b/u?uploadId=$ID&max-parts=1");
	if (serve(COMPLETE) == 200)
		require(serve("GET /b/u\nx-amz-checksum-mode: ENABLED") == 200);
	else
		require(serve("DELETE /b/u?uploadId=$ID") == 204);
}

/*
 * Whatever the record of the assembly file says, a part can be uploaded and the upload completed.
 */
static void try_assembly(struct input text)
{
	set_record(fixture_path(UPLOADS "%s/assembly", fixture_upload_id()), text);
	require(serve("PUT /b/u?uploadId=$ID&partNumber=1\nx-s3rdma-part-offset: 0\n"
		      "x-amz-checksum-crc32: NhCmhg==\n\nhello") == 200);
	require(serve(COMPLETE) == 200);
}

static void try_upload(struct input text)
{
	write_file(fixture_path(UPLOADS "%s/upload", fixture_upload_id()), text);
	fixture_restart();
	if (serve(COMPLETE) == 200)
		require(serve("GET /b/u\nx-amz-checksum-mode: ENABLED") == 200);
	require(serve("GET /b?uploads") == 200);
	require(serve("POST /b/other?uploads") == 200);
}

/* A temporary directory that a crash has left is removed at the start, and no object is lost. */
static void try_temp(struct input text)
{
	require(mkdir(fixture_path(".s3rdma/v1/tmp/left"), 0700) == 0);
	set_record(fixture_path(".s3rdma/v1/tmp/left"), text);
	require(stat(fixture_path(".s3rdma/v1/tmp/left"), &(struct stat){ 0 }) != 0);
	require(serve("HEAD /b/k") == 200 && serve("HEAD /b/d/") == 200);
	require(serve("HEAD /b/d/e/f") == 200);
}

void fuzz_one(struct input input)
{
	static const struct {
		const char *name;
		void (*try)(struct input text);
	} places[] = {
		{ "file", try_file },	  { "marker", try_marker }, { "part", try_part },
		{ "upload", try_upload }, { "temp", try_temp },	    { "assembly", try_assembly },
	};
	struct input place = take_until(&input, "\n");

	try_format(input);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (same_bytes(place, input_of(places[i].name)))
			places[i].try(input);
	fixture_reset();
}
