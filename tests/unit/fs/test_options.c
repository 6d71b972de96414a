/* Tests of the mount's command line and environment, and of the limits that follow from them. */
#include "unit.h"

#include <unistd.h>

#include "base/clock.h"
#include "options/options.h"

static struct options options;
static struct err err;

static int parse_list(const char *const *argv)
{
	int argc = 0;

	while (argv[argc])
		argc++;
	options_free(&options);
	return options_parse(argc, (char *const *)argv, OPTIONS_MOUNT, &options, &err);
}

#define parse(...) parse_list((const char *const[]){ __VA_ARGS__, NULL })

static int set_up(void **state)
{
	clearenv();
	setenv("HOME", "/nonexistent", 1);
	setenv("AWS_ACCESS_KEY_ID", "id", 1);
	return setenv("AWS_SECRET_ACCESS_KEY", "secret", 1);
}

static void options_come_in_any_order(void **state)
{
	assert_int_equal(parse("-oro,mem=128mb", "s3://b", "-f", "/mnt", "-o", "ttl=inf,,rdma=rc",
			       "-o", "umask=027,checksum=crc64nvme,part_size=16M"),
			 0);
	assert_true(options.foreground && options.read_only);
	assert_string_equal(options.mountpoint, "/mnt");
	assert_int_equal(options.mem, 128 * MIB);
	assert_int_equal(options.part_size, 16 * MIB);
	assert_int_equal(options.ttl, FOREVER);
	assert_int_equal(options.owner.umask, 027);
	assert_int_equal(options.s3.checksum, CHECKSUM_CRC64NVME);
	assert_string_equal(options.fabric->name, "rc");
}

static void durations_take_units_and_sizes_take_fractions(void **state)
{
	assert_int_equal(parse("s3://b", "/mnt", "-o",
			       "ttl=5m,timeout=1.5h,cache_size=1.5T,mem=2.5G,part_size=0.25G"),
			 0);
	assert_int_equal(options.ttl, 300 * SEC);
	assert_int_equal(options.s3.timeout, 5400 * SEC);
	assert_int_equal(options.disk.size, 1536 * GIB);
	assert_int_equal(options.mem, 2560 * MIB);
	assert_int_equal(options.part_size, 256 * MIB);
}

static void a_prefix_ends_in_one_slash(void **state)
{
	static const char *const cases[][2] = {
		{ "s3://b", "" },
		{ "s3://b/", "" },
		{ "s3://b/p", "p/" },
		{ "s3://b/p//", "p/" },
		{ "s3://b/p/q r", "p/q r/" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(parse(cases[i][0], "/mnt"), 0);
		assert_string_equal(options.s3.bucket, "b");
		assert_string_equal(options.s3.prefix, cases[i][1]);
	}
}

static void extra_slashes_do_not_change_the_cache_origin(void **state)
{
	assert_int_equal(parse("s3://b/p", "/mnt", "-oendpoint=http://127.0.0.1:1"), 0);
	assert_string_equal(options.disk.origin, "18:http://127.0.0.1:1/b/p/");
	assert_int_equal(parse("s3://b//p/", "/mnt", "-oendpoint=http://127.0.0.1:1/"), 0);
	assert_string_equal(options.disk.origin, "18:http://127.0.0.1:1/b/p/");
}

static void a_bad_option_is_named(void **state)
{
	static const char *const cases[][2] = {
		{ "colour=red", "\"colour\"" },
		{ "mem", "mem needs a value" },
		{ "mem=lots", "mem=lots" },
		{ "mem=16M", "at least 32M" },
		{ "part_size=4M", "5M to 1G" },
		{ "part_size=64M,mem=128M", "at least 256M" },
		{ "cache_dir=", "a directory" },
		{ "cache_size=0", "from 16M" },
		{ "cache_size=15M", "from 16M" },
		{ "cache_size=1.5", "cache_size=1.5: expected a size from 16M to 512T" },
		{ "cache_size=1,5T", "cache_size=1,5T: expected a size" },
		{ "cache_size=512.001T", "cache_size=512.001T: expected a size" },
		{ "ro,mem=1,5G,ttl=1", "mem=1,5G: expected a size" },
		{ "mem=-1.5G", "mem=-1.5G: expected a size" },
		{ "part_size=5.5M", "a whole number of MiB" },
		{ "cache_dir=1,5", "unknown option \"5\"" },
		{ "ttl=5x", "ttl=5x: expected inf, or a duration" },
		{ "ttl=1,5m", "ttl=1,5m: expected inf, or a duration" },
		{ "ttl=-1", "ms, s, m, h and d" },
		{ "ttl=99999d", "up to 68 years" },
		{ "timeout=999ms", "timeout=999ms: expected a duration from 1s to 1d" },
		{ "timeout=25h", "from 1s to 1d" },
		{ "timeout=inf", "from 1s to 1d" },
		{ "io_uring=yes", "on or off" },
		{ "passthrough=yes", "on or off" },
		{ "rdma=tcp", "auto, off" },
		{ "checksum=md5", "checksum=md5" },
		{ "timeout=0", "timeout=0" },
		{ "addressing=dns", "auto, path or virtual" },
		{ "storage_class=a b", "STANDARD_IA" },
		{ "sse=kms", "aws:kms" },
		{ "sse_kms_key=a\r\nb", "a key's id" },
		{ "sse=aes256,sse_kms_key=k", "sse=AES256 takes no sse_kms_key" },
		{ "anonymous,imds", "drop one" },
		{ "profile=absent", "no profile \"absent\"" },
		{ "ro=1", "takes no value" },
		{ "umask=888", "umask=888" },
		{ "rdma_addr=eth0", "rdma_addr=eth0" },
		{ "region=a/b", "\"a/b\"" },
		{ "rdma_port=0", "rdma_port=0" },
		{ "gid_index=-1", "gid_index=-1" },
		{ "dc_key=0x", "dc_key" },
		{ "dc_key=ffeeddcc", "dc_key" },
		{ "rdma_header=x-amz-date", "rdma_header" },
		{ "rdma_header=rdma:", "rdma_header" },
		{ "rdma_allow=10/8", "rdma_allow=10/8" },
		{ "rdma_connections=0", "rdma_connections=0" },
		{ "ucx_transports=", "sysv+ib" },
		{ "ucx_transports=^tcp", "sysv+ib" },
		{ "ucx_transports=sysv+all", "sysv+ib" },
		{ "ucx_transports=sysv+", "sysv+ib" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(parse("s3://b", "/mnt", "-o", cases[i][0]), -EINVAL);
		assert_contains(err.msg, cases[i][1]);
	}
}

static void bad_arguments_are_refused(void **state)
{
	assert_int_equal(parse("s3://b"), -EINVAL);
	assert_int_equal(parse("s3://", "/mnt"), -EINVAL);
	assert_int_equal(parse("s3://../x", "/mnt"), -EINVAL);
	assert_int_equal(parse("s3://b", "/mnt", "extra"), -EINVAL);
	assert_int_equal(parse("s3://b", "/mnt", "-o"), -EINVAL);
	setenv("AWS_SECRET_ACCESS_KEY", "", 1);
	assert_int_equal(parse("s3://b", "/mnt"), -EINVAL);
	assert_contains(err.msg, "AWS_SECRET_ACCESS_KEY");
}

static void options_win_over_the_environment(void **state)
{
	setenv("AWS_REGION", "", 1);
	setenv("AWS_DEFAULT_REGION", "eu-west-1", 1);
	assert_int_equal(parse("s3://b", "/mnt"), 0);
	assert_string_equal(options.s3.endpoint, "https://s3.eu-west-1.amazonaws.com");
	setenv("AWS_ENDPOINT_URL", "http://any", 1);
	setenv("AWS_ENDPOINT_URL_S3", "http://s3", 1);
	assert_int_equal(parse("s3://b", "/mnt"), 0);
	assert_string_equal(options.s3.endpoint, "http://s3");
	assert_int_equal(parse("s3://b", "/mnt", "-o", "endpoint=http://mine,region=here"), 0);
	assert_string_equal(options.s3.endpoint, "http://mine");
	assert_string_equal(options.s3.region, "here");
}

static void versitygw_variables_give_defaults(void **state)
{
	setenv("VGWRDMA_RDMA_DEV", "mlx5_1", 1);
	setenv("VGWRDMA_RDMA_PORT", "2", 1);
	setenv("VGWRDMA_GID_INDEX", "010", 1);
	setenv("VGWRDMA_DC_KEY", "0XFFFFFFFFFFFFFFFF", 1);
	assert_int_equal(parse("s3://b", "/mnt", "-o", "rdma_port=0x1"), 0);
	assert_string_equal(options.rdma.device, "mlx5_1");
	assert_int_equal(options.rdma.port, 1);
	assert_int_equal(options.rdma.gid_index, 10);
	assert_int_equal(options.rdma.dc_key, UINT64_MAX);
	setenv("VGWRDMA_DC_KEY", "18446744073709551616", 1);
	assert_int_equal(parse("s3://b", "/mnt"), -EINVAL);
	assert_contains(err.msg, "VGWRDMA_DC_KEY");
}

static void the_session_and_the_namespace_follow_the_host(void **state)
{
	static const struct {
		unsigned cores;
		uint64_t mem;
		struct mount_sizing expected;
	} rows[] = {
		{ 1, 64 * MIB, { 2, 192, 8192, 32 * MIB } },
		{ 2, GIB, { 2, 192, 65536, 32 * MIB } },
		{ 2, 8 * GIB, { 2, 192, 524288, 256 * MIB } },
		{ 32, 8 * GIB, { 8, 512, 524288, 256 * MIB } },
		{ 192, 64 * MIB, { 2, 192, 8192, 32 * MIB } },
		{ 192, GIB, { 8, 256, 65536, 32 * MIB } },
		{ 192, 64 * GIB, { 48, 768, 4194304, 2 * GIB } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct mount_sizing sizing = mount_sizing_for(rows[i].cores, rows[i].mem);

		assert_int_equal(sizing.fuse_readers, rows[i].expected.fuse_readers);
		assert_int_equal(sizing.max_background, rows[i].expected.max_background);
		assert_int_equal(sizing.files_max, rows[i].expected.files_max);
		assert_int_equal(sizing.listing_memory, rows[i].expected.listing_memory);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(options_come_in_any_order, set_up),
		cmocka_unit_test_setup(durations_take_units_and_sizes_take_fractions, set_up),
		cmocka_unit_test_setup(a_prefix_ends_in_one_slash, set_up),
		cmocka_unit_test_setup(extra_slashes_do_not_change_the_cache_origin, set_up),
		cmocka_unit_test_setup(a_bad_option_is_named, set_up),
		cmocka_unit_test_setup(bad_arguments_are_refused, set_up),
		cmocka_unit_test_setup(options_win_over_the_environment, set_up),
		cmocka_unit_test_setup(versitygw_variables_give_defaults, set_up),
		cmocka_unit_test(the_session_and_the_namespace_follow_the_host),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
