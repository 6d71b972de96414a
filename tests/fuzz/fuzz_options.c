/*
 * Fuzzes the command lines of the mount and the gateway, the small parsers in base/, and the system
 * files that the mount reads.
 *
 * Each line of the input is one argument, and is also given to each small parser. The whole input
 * serves as the contents of any file that is read.
 */
#include "fuzz.h"

#include <ctype.h>
#include <iconv.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/host_limits.h"
#include "base/parse.h"
#include "gateway_arguments.h"
#include "ns/ops/mime.h"
#include "options/options.h"
#include "transport/xml.h"

#define ARGUMENTS_MAX 16
#define DIGITS "0123456789"

FILE *__wrap_fopen64(const char *path, const char *mode);
int __wrap_aws_read_file(const char *path, struct strbuf *out, struct err *err);

static struct input file_content;

int __wrap_aws_read_file(const char *path, struct strbuf *out, struct err *err)
{
	strbuf_add(out, file_content.data, file_content.len);
	return 0;
}

FILE *__wrap_fopen64(const char *path, const char *mode)
{
	return file_content.len ? fmemopen((char *)file_content.data, file_content.len, "r") : NULL;
}

static void try_digits(const char *text, unsigned base, const char *alphabet)
{
	uint64_t value, expected;
	int ret = parse_digits(text, strlen(text), base, &value);

	if (!*text || text[strspn(text, alphabet)]) {
		require(ret != 0);
		return;
	}
	errno = 0;
	expected = strtoull(text, NULL, base);
	require(errno == ERANGE ? ret == -ERANGE : ret == 0 && value == expected);
}

static void try_size(const char *text)
{
	static const char *const units[] = { "",    "b", "k",  "kb",  "kib", "m",  "mb",
					     "mib", "g", "gb", "gib", "t",   "tb", "tib" };
	const char *rest = text + strspn(text, DIGITS ".");
	unsigned __int128 whole = strtoull(text, NULL, 10);
	size_t unit = 0;
	uint64_t size, factor;
	long double error;

	if (parse_size(text, &size))
		return;
	while (unit < ARRAY_SIZE(units) && strcasecmp(rest, units[unit]) != 0)
		unit++;
	require(isdigit((unsigned char)*text) && unit < ARRAY_SIZE(units));
	factor = (uint64_t)1 << 10 * ((unit + 1) / 3);
	require(strchr(text, '.') ? factor > 1 && size / factor == whole : size == whole * factor);
	error = strtold(text, NULL) * factor - size;
	require(error > -4 && error < 4); /* near 2^64, a long double is exact only to 1 or 2 */
	require(strchr(size_text(size).text, 'B'));
}

static void try_duration(const char *text)
{
	static const char *const units[] = { "", "ms", "s", "m", "h", "d" };
	static const uint64_t factors[] = { SEC, MSEC, SEC, 60 * SEC, 3600 * SEC, 86400 * SEC };
	const char *rest = text + strspn(text, DIGITS ".");
	size_t unit = 0;
	long double error;
	int64_t duration;

	if (parse_duration(text, &duration))
		return;
	require((duration == FOREVER) == same_text(text, "inf"));
	if (duration == FOREVER)
		return;
	while (unit < ARRAY_SIZE(units) && !same_text(rest, units[unit]))
		unit++;
	require(duration >= 0 && unit < ARRAY_SIZE(units));
	error = strtold(text, NULL) * factors[unit] - duration;
	require(error > -2 && error < 2);
}

static void try_date(const char *text, enum date_format format)
{
	const time_t year_1000 = -30610224000, year_10000 = 253402300800;
	char written[DATE_SIZE];
	time_t time, again;

	if (date_parse(format, text, &time) || time < year_1000 || time >= year_10000)
		return;
	date_format(format, time, written);
	require(date_parse(format, written, &again) == 0 && again == time);
}

static void try_addresses(const char *text)
{
	static struct subnets set;
	char written[INET6_ADDRSTRLEN];
	union net_addr addr, again;
	int ret;

	set.count = 0;
	ret = subnets_parse(&set, text);
	require(set.count <= SUBNETS_MAX && (ret || set.count));
	for (size_t i = 0; i < set.count; i++) {
		net_addr_unpack(set.items[i].ip, 0, &addr);
		require(set.items[i].bits <= 128 && subnets_contain(&set, &addr));
	}
	if (net_addr_parse(text, 7, &addr))
		return;
	require(!ret && set.count == 1 && set.items[0].bits == 128);
	net_addr_format(&addr, written);
	require(net_addr_parse(written, 7, &again) == 0 && net_addr_same_ip(&addr, &again));
	require(net_addr_port(&addr) == 7);
}

static void try_base64(const char *text)
{
	size_t len = strlen(text), room = len / 2 + 2; /* deliberately too small for long input */
	char *bytes = malloc(room), *written = malloc(BASE64_SIZE(room));
	ssize_t size;

	require(bytes && written);
	size = base64_decode(text, len, bytes, room);
	if (size >= 0) {
		base64_encode(bytes, size, written);
		require(same_text(written, text));
	}
	free(written);
	free(bytes);
}

static void try_uri(const char *text)
{
	struct strbuf encoded = { 0 };
	char *decoded = strdup(text);

	require(decoded);
	if (!uri_decode(decoded, false))
		require(strchr(text, '%') ? strlen(decoded) < strlen(text)
					  : same_text(decoded, text));
	strbuf_puts(&encoded, "");
	uri_encode_path(&encoded, text);
	require(!strpbrk(encoded.data, " \r\n?#&=+"));
	require(uri_decode(encoded.data, true) == 0 && same_text(encoded.data, text));
	strbuf_free(&encoded);
	free(decoded);
}

/* Compare with iconv(3). Converting to UTF-16 succeeds for exactly the valid code points. */
static void try_utf8(const char *text)
{
	static iconv_t to_utf16;
	size_t len = strlen(text), room = 2 * len + 2;
	char *wide = malloc(room), *out = wide, *in = (char *)text;

	if (!to_utf16)
		to_utf16 = iconv_open("UTF-16LE", "UTF-8");
	require(wide && to_utf16 != (iconv_t)-1);
	require(utf8_valid(text) == (iconv(to_utf16, &in, &len, &out, &room) != (size_t)-1));
	free(wide);
}

static int require_text(void *expected, const char *path, char *text)
{
	require(same_text(path, "a") && same_text(text, expected));
	return 0;
}

static void try_escapes(const char *text)
{
	char *line = malloc(ESCAPED_SIZE(strlen(text)));
	struct strbuf xml = { 0 };

	require(line);
	escape_controls(text, line);
	require(utf8_valid(line));
	for (const unsigned char *p = (unsigned char *)line; *p; p++)
		require(*p >= ' ' && *p != 0x7f && (*p != 0xc2 || p[1] >= 0xa0));
	strbuf_puts(&xml, "<a>");
	xml_escape(&xml, text);
	strbuf_puts(&xml, "</a>");
	/* Only for what XML cannot represent. */
	if (xml_parse(xml.data, xml.len, require_text, (char *)text))
		require(!same_text(line, text) || strstr(text, "\uFFFE") || strstr(text, "\uFFFF"));
	strbuf_free(&xml);
	free(line);
}

static void try_small_parsers(const char *text)
{
	try_digits(text, 8, "01234567");
	try_digits(text, 10, DIGITS);
	try_digits(text, 16, DIGITS "abcdefABCDEF");
	try_size(text);
	try_duration(text);
	for (enum date_format format = DATE_HTTP; format <= DATE_AMZ; format++)
		try_date(text, format);
	try_addresses(text);
	try_base64(text);
	try_uri(text);
	try_utf8(text);
	try_escapes(text);
}

/* Whether @name is safe as a header name, in a host name, and in the scope of a signature. */
static bool is_plain(const char *name)
{
	for (const char *p = name; *p; p++)
		if (!isalnum((unsigned char)*p) && !strchr("-._", *p))
			return false;
	return isalnum((unsigned char)*name);
}

static void require_usable(const struct options *options)
{
	const char *prefix = options->s3.prefix;

	require(is_plain(options->s3.bucket) && is_plain(options->s3.region));
	require(!*prefix || (*prefix != '/' && prefix[strlen(prefix) - 1] == '/'));
	require(utf8_valid(prefix) && *options->s3.endpoint && *options->disk.origin);
	require(options->part_size >= CACHE_PART_MIN && options->part_size <= CACHE_PART_MAX);
	require(options->part_size % CACHE_PART_UNIT == 0);
	require(options->mem >= cache_min_mem(options->part_size));
	require(!options->disk.size ||
		(options->disk.size >= CACHE_SIZE_MIN && options->disk.size <= CACHE_SIZE_MAX));
	require(!options->disk.dir || *options->disk.dir);
	require(options->s3.timeout >= SEC && options->s3.timeout < FOREVER && options->ttl >= 0);
	require(options->s3.checksum == CHECKSUM_NONE || options->s3.checksum == CHECKSUM_CRC32C ||
		options->s3.checksum == CHECKSUM_CRC64NVME);
	require(options->owner.umask <= 0777);
	require(options->owner.uid != (uid_t)-1 && options->owner.gid != (gid_t)-1);
	require(!options->rdma_off || !options->fabric);
	require(options->rdma.port <= UINT8_MAX && options->rdma.connections > 0);
	require(options->rdma.gid_index >= -1 && options->rdma.gid_index <= UINT8_MAX);
	require(!options->rdma.token_header || is_plain(options->rdma.token_header));
}

static void try_command(int argc, char **argv, bool mounting)
{
	struct options options;
	struct err err = { "" };
	int ret = options_parse(argc, argv, mounting ? OPTIONS_MOUNT : OPTIONS_DOCTOR, &options,
				&err);

	if (ret) {
		require(ret == -EINVAL && *err.msg);
	} else {
		require(mounting == !!options.mountpoint);
		require_usable(&options);
	}
	options_free(&options);
}

static void try_system_files(const char *name)
{
	struct mime *mime;
	const char *type;

	require(mime_load(MIME_TYPES_PATH, &mime) == 0);
	type = mime_type_of(mime, name);
	require(*type && !strpbrk(type, " \r\n"));
	mime_free(mime);
	require(host_memory() <= cgroup_memory_limit("membership", "groups"));
	require(host_cores() && host_cores() <= cgroup_core_limit("membership", "groups"));
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	clearenv();
	setenv("HOME", "/nonexistent", 1);
	setenv("AWS_ACCESS_KEY_ID", "id", 1);
	setenv("AWS_SECRET_ACCESS_KEY", "secret", 1);
	return setenv("VGWRDMA_DC_KEY", "0x1234", 1);
}

void fuzz_one(struct input input)
{
	char *argv[ARGUMENTS_MAX + 1] = { 0 };
	int argc = 0;

	file_content = input;
	for (; input.len && argc < ARGUMENTS_MAX; argc++) {
		argv[argc] = take_line(&input);
		try_small_parsers(argv[argc]);
	}
	try_command(argc, argv, true);
	try_command(argc, argv, false);
	if (argc)
		try_gateway_arguments(argc, argv);
	try_system_files(argv[0] ?: "");
	while (argc)
		free(argv[--argc]);
}
