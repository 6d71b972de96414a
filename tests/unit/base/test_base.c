/* The helpers in base/: parsers, dates, checksums, encodings, addresses, errors and huge pages. */
#include "unit.h"

#include <sys/mman.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/err.h"
#include "base/huge_pages.h"
#include "base/net.h"
#include "base/parse.h"
#include "base/subnet.h"

static void sizes_take_any_spelling(void **state)
{
	static const struct {
		const char *text;
		uint64_t value;
	} good[] = { { "0", 0 },	{ "4096", 4096 },	{ "7B", 7 },
		     { "8k", 8 * KIB }, { "128mb", 128 * MIB }, { "1GiB", GIB },
		     { "2T", 2 * TIB } };
	static const char *const bad[] = {
		"", "M", "-1", "1.5", "1 M", "1X", "1Mx", "1ib", "0x10"
	};
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(parse_size(good[i].text, &value), 0);
		assert_int_equal(value, good[i].value);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(parse_size(bad[i], &value), -EINVAL);
	assert_int_equal(parse_size("16777216T", &value), -ERANGE);
	assert_int_equal(parse_u64("18446744073709551616", &value), -ERANGE);
}

static void a_fractional_size_is_exact_and_rounded_down(void **state)
{
	static const struct {
		const char *text;
		uint64_t value;
	} good[] = {
		{ "1.5T", 1536 * GIB },
		{ "0.25gib", 256 * MIB },
		{ "1.1K", 1126 },
		{ "0.0009765625K", 1 },
		{ "0.00097656249999999999999999999K", 0 },
		{ "16777215.99999999999999999999T", UINT64_MAX },
	};
	static const char *const bad[] = { "1.5",   "1.0",   "1.5B",  "1,5T", ".5T", "1.T",
					   "1..5T", "-1.5T", "+1.5T", "1e3K", "1Ki", "1.5.2T" };
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(parse_size(good[i].text, &value), 0);
		assert_int_equal(value, good[i].value);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(parse_size(bad[i], &value), -EINVAL);
	assert_int_equal(parse_size("16777216.0T", &value), -ERANGE);
}

static void durations_take_units_fractions_and_inf(void **state)
{
	static const struct {
		const char *text;
		int64_t value;
	} good[] = {
		{ "30", 30 * SEC },
		{ "1.25", 1250 * MSEC },
		{ "1s", SEC },
		{ "0.5ms", 500 * USEC },
		{ "5m", 300 * SEC },
		{ "0.1h", 360 * SEC },
		{ "2d", 172800 * SEC },
		{ "0.0000000019", 1 },
		{ "2147483647.5", INT32_MAX * SEC + 500 * MSEC },
	};
	static const char *const bad[] = { "",	 ".5", "1.",  "-1",  "1.5.2", "nan",  "5x",
					   "5M", "m",  "5 m", "1,5", "1h30m", "infs", "5min" };
	static const char *const too_long[] = { "99999999999", "2147483648", "24856d", "213504d",
						"18446744073709551616ms" };
	int64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(parse_duration(good[i].text, &value), 0);
		assert_int_equal(value, good[i].value);
	}
	assert_int_equal(parse_duration("inf", &value), 0);
	assert_int_equal(clock_add(clock_now(), value), FOREVER);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(parse_duration(bad[i], &value), -EINVAL);
	for (size_t i = 0; i < ARRAY_SIZE(too_long); i++)
		assert_int_equal(parse_duration(too_long[i], &value), -ERANGE);
}

static void dates_agree_in_all_formats(void **state)
{
	static const char *const texts[] = { [DATE_HTTP] = "Fri, 24 May 2013 00:00:07 GMT",
					     [DATE_ISO] = "2013-05-24T00:00:07.000Z",
					     [DATE_AMZ] = "20130524T000007Z" };
	char text[DATE_SIZE];
	time_t time;

	for (enum date_format format = 0; format < ARRAY_SIZE(texts); format++) {
		assert_int_equal(date_parse(format, texts[format], &time), 0);
		assert_int_equal(time, 1369353607);
		date_format(format, time, text);
		assert_string_equal(text, texts[format]);
	}
	assert_int_equal(date_parse(DATE_ISO, "2013-05-24T00:00:07.999999Z", &time), 0);
	assert_int_equal(time, 1369353607);
	assert_int_equal(date_parse(DATE_ISO, "2013-05-24T00:00:07+02:00", &time), -EINVAL);
}

static void checksums_match_their_check_values(void **state)
{
	static const char *const expected[CHECKSUM_KINDS] = {
		[CHECKSUM_CRC32] = "y/Q5Jg==",
		[CHECKSUM_CRC32C] = "4waSgw==",
		[CHECKSUM_CRC64NVME] = "rosUhgp5mIg=",
		[CHECKSUM_SHA1] = "98O8HYCOBHMq32eZZczDTKeuNEE=",
		[CHECKSUM_SHA256] = "FeKw08M4keuw8e9gnsQZQgwg4yDOlMZfvIwzEkSOsiU=",
		[CHECKSUM_MD5] = "JfnnlDI7RTiF9RgfG2JNCw==",
	};
	char text[CHECKSUM_TEXT_SIZE];
	uint8_t value[CHECKSUM_MAX];
	struct checksum sum;

	for (enum checksum_kind kind = CHECKSUM_NONE + 1; kind < CHECKSUM_KINDS; kind++) {
		assert_int_equal(checksum_text(kind, "123456789", 9, text), 0);
		assert_string_equal(text, expected[kind]);

		assert_int_equal(checksum_start(&sum, kind), 0);
		checksum_update(&sum, "1234", 4);
		checksum_update(&sum, "56789", 5);
		base64_encode(value, checksum_finish(&sum, value), text);
		assert_string_equal(text, expected[kind]);
	}
}

static void base64_is_strict(void **state)
{
	static const char *const bad[] = { "YQ",   "Y===", "YQ==YQ==", "Y*==",
					   "=Q==", "YW=j", "YR==",     "YWJ=" };
	char out[3];

	assert_int_equal(base64_decode("YWI=", 4, out, 2), 2);
	assert_memory_equal(out, "ab", 2);
	assert_int_equal(base64_decode("YWJj", 4, out, 2), -EINVAL);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(base64_decode(bad[i], strlen(bad[i]), out, sizeof(out)), -EINVAL);
}

static void uri_and_xml_encodings_are_exact(void **state)
{
	char encoded[] = "a+b%2Bc%c3%A9", nul[] = "a%00", cut[] = "a%4";
	struct strbuf sb = { 0 };

	uri_encode(&sb, "a b/+~\n");
	xml_escape(&sb, "<a&\"\r>");
	assert_string_equal(sb.data, "a%20b%2F%2B~%0A&#60;a&#38;&#34;&#13;&#62;");
	strbuf_free(&sb);

	assert_int_equal(uri_decode(encoded, true), 0);
	assert_string_equal(encoded, "a b+c\xc3\xa9");
	assert_int_equal(uri_decode(nul, true), -EILSEQ);
	assert_int_equal(uri_decode(cut, true), -EINVAL);
}

static void utf8_refuses_what_s3_would(void **state)
{
	static const char *const bad[] = {
		"\x80", "\xc3", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xff"
	};

	assert_true(utf8_valid("caf\xc3\xa9 \xe6\xa8\xa1 \xf0\x9f\x9a\x80"));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(utf8_valid(bad[i]));
}

static void control_characters_are_escaped(void **state)
{
	static const char *const cases[][2] = {
		{ "\xc3\xa9\xc2\xa0\xe2\x80\x9c", "\xc3\xa9\xc2\xa0\xe2\x80\x9c" },
		{ "a\n\x1b[2J\x7f", "a\\x0a\\x1b[2J\\x7f" },
		{ "\xc2\x9b\xc3\xa9", "\\xc2\\x9b\xc3\xa9" },
		{ "\x9b\xc3\xa9", "\\x9b\\xc3\\xa9" },
	};
	char out[ESCAPED_SIZE(8)];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		escape_controls(cases[i][0], out);
		assert_string_equal(out, cases[i][1]);
	}
}

static void mapped_ipv4_is_ipv4(void **state)
{
	union net_addr plain, mapped;

	assert_int_equal(net_addr_parse("127.0.0.9", 80, &plain), 0);
	assert_int_equal(net_addr_parse("::ffff:127.0.0.9", 81, &mapped), 0);
	assert_int_equal(mapped.sa.sa_family, AF_INET);
	assert_true(net_addr_same_ip(&plain, &mapped));
	assert_true(net_addr_is_loopback(&plain));
	assert_int_equal(net_addr_parse("2001:db8::1", 0, &plain), 0);
	assert_false(net_addr_is_loopback(&plain));
	assert_int_equal(net_addr_parse("localhost", 0, &plain), -EINVAL);
}

static bool holds(const struct subnets *set, const char *text)
{
	union net_addr addr;

	assert_int_equal(net_addr_parse(text, 0, &addr), 0);
	return subnets_contain(set, &addr);
}

static void subnets_hold_their_addresses_only(void **state)
{
	static const char *const bad[] = {
		"", ",", "host", "10.0.0.0/", "10.0.0.0/33", "::/129", "10.0.0.0/8/8", "/8"
	};
	struct subnets set = { 0 };
	union net_addr local;

	assert_int_equal(subnets_parse(&set, "192.0.2.64/26+2001:db8::/33, 198.51.100.7"), 0);
	assert_true(holds(&set, "192.0.2.127") && holds(&set, "::ffff:192.0.2.64"));
	assert_false(holds(&set, "192.0.2.128") || holds(&set, "192.0.2.63"));
	assert_true(holds(&set, "2001:db8:7fff::1") && holds(&set, "198.51.100.7"));
	assert_false(holds(&set, "2001:db8:8000::1") || holds(&set, "198.51.100.6"));

	net_addr_parse("127.0.0.1", 0, &local);
	assert_int_equal(subnets_add_local(&set, &local), 0);
	assert_true(holds(&set, "127.255.0.1"));
	assert_false(holds(&set, "126.0.0.1"));

	assert_int_equal(subnets_parse(&set, "0.0.0.0/0"), 0);
	assert_true(holds(&set, "126.0.0.1"));
	assert_false(holds(&set, "::1"));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(subnets_parse(&set, bad[i]), -EINVAL);
}

static void errors_gain_context(void **state)
{
	struct err err;

	errno = ENOENT;
	assert_int_equal(err_sys(&err, "open %s", "f"), -ENOENT);
	assert_int_equal(err_wrap(&err, -EIO, "mount"), -EIO);
	assert_string_equal(err.msg, "mount: open f: No such file or directory");
	for (int i = 0; i < 100; i++)
		err_prefix(&err, "ten bytes!");
	assert_in_range(strlen(err.msg), sizeof(err.msg) - 2, sizeof(err.msg) - 1);
}

static void only_shared_memory_is_mirrored(void **state)
{
	const size_t len = 2 * MIB + 5;
	char *shared = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	char *own = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct huge_map map = { 0 };

	assert_int_equal(huge_map_mirror(own, len, &map), -EINVAL);
	assert_null(map.base);
	assert_int_equal(munmap(own, len), 0);

	shared[len - 1] = 'z';
	assert_int_equal(huge_map_mirror(shared, len, &map), 0);
	assert_int_equal((uintptr_t)map.base % (2 * MIB), 0);
	huge_map_fault_in(&map, 0, len);
	map.base[0] = 'a';
	assert_int_equal(shared[0], 'a');
	assert_int_equal(munmap(shared, len), 0);
	assert_int_equal(map.base[len - 1], 'z');
	huge_map_free(&map);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_take_any_spelling),
		cmocka_unit_test(a_fractional_size_is_exact_and_rounded_down),
		cmocka_unit_test(durations_take_units_fractions_and_inf),
		cmocka_unit_test(dates_agree_in_all_formats),
		cmocka_unit_test(checksums_match_their_check_values),
		cmocka_unit_test(base64_is_strict),
		cmocka_unit_test(uri_and_xml_encodings_are_exact),
		cmocka_unit_test(utf8_refuses_what_s3_would),
		cmocka_unit_test(control_characters_are_escaped),
		cmocka_unit_test(mapped_ipv4_is_ipv4),
		cmocka_unit_test(subnets_hold_their_addresses_only),
		cmocka_unit_test(errors_gain_context),
		cmocka_unit_test(only_shared_memory_is_mirrored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
