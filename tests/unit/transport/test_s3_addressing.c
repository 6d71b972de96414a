/* Tests of when requests follow a bucket to the AWS host of its region. */
#include "unit.h"

#include "s3/endpoints/addressing.h"

static void only_a_default_host_follows_the_region(void **state)
{
	static const char *const kept[][2] = {
		{ "http://127.0.0.1:9000", "eu-west-1" },
		{ "https://s3.us-east-1.amazonaws.com.example.org", "eu-west-1" },
		{ "https://s3.dualstack.us-east-1.amazonaws.com", "eu-west-1" },
		{ "https://s3.us-east-1.amazonaws.com", "s3" },
		{ "https://s3.us-east-1.amazonaws.com", "s3-us-west-2" },
		{ "https://s3.us-east-1.amazonaws.com", "example.org/eu-west-1" },
	};
	char origin[S3_AWS_ORIGIN_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		assert_false(s3_aws_origin(kept[i][0], kept[i][1], origin));
	assert_true(s3_aws_origin("https://s3.amazonaws.com", "us-gov-west-1", origin));
	assert_true(s3_aws_origin("https://s3.us-east-1.amazonaws.com", "eu-west-1", origin));
	assert_string_equal(origin, "https://s3.eu-west-1.amazonaws.com");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_default_host_follows_the_region),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
