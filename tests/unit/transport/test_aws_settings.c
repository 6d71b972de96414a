/*
 * Finding settings and credential sources in the options, the environment and the files. No test
 * here sends a request or runs a program.
 */
#include "unit.h"

#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

#include "aws/config/lookup.h"
#include "aws/fetch.h"
#include "aws_fixture.h"
#include "s3/endpoints/addressing.h"

#define CREDENTIALS ".aws/credentials"
#define CONFIG ".aws/config"
#define PAIR "aws_access_key_id = id\naws_secret_access_key = SECRET\n"
#define ENV_PAIR "AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=SECRET "
#define WEB "AWS_WEB_IDENTITY_TOKEN_FILE=token AWS_ROLE_ARN=web "
#define CONTAINER "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=/v2/x "
#define ROLE "[default]\nrole_arn = a\n"

static const struct aws_settings *found;

#define find(...)                                                                                  \
	assert_string_equal(fixture_find((struct aws_options){ __VA_ARGS__ }, &found) ?: "", "")
#define refuse(why, ...)                                                                           \
	check_refusal(fixture_find((struct aws_options){ __VA_ARGS__ }, &found), why)

static void check_refusal(const char *message, const char *why)
{
	assert_contains(message ?: "a success", why);
	assert_null(strstr(message ?: "", "hunter2"));
}

static void files_are_read_as_people_save_them(void **state)
{
	static const char *const files[] = {
		"[default]\n" PAIR "aws_session_token = a/b+c==\n",
		"\ufeff[default]\r\naws_access_key_id=id\r\naws_secret_access_key=SECRET\r\n"
		"aws_session_token=a/b+c==",
		"[default]\raws_access_key_id: id\raws_secret_access_key : SECRET\r"
		"aws_session_token:a/b+c==\r",
		"# one\n  ; two\n [ DEFAULT ] # three\n\tAWS_Access_Key_ID\t=\tid  ; four\n\n"
		"      AWS_SECRET_ACCESS_KEY = SECRET\u00a0 # five = six\n aws_session_token = "
		"a/b+c==\n",
		"[other]\nregion = \"a\"\nregion = b\n\ufeff[default]\ns3 = # block\n  a = b\n\n  "
		"c =\n" PAIR
		"[x]\n[profile default]\naws_session_token = a/b+c==\naws_access_key_id = id\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		struct aws_keys *keys;
		struct err err;

		fixture_write(CREDENTIALS, files[i]);
		find();
		assert_int_equal(
			aws_fetch(&(struct aws_fetch){ .err = &err }, found->source, &keys), 0);
		assert_string_equal(keys->access_key, "id");
		assert_string_equal(keys->secret_key, "SECRET");
		assert_string_equal(keys->token, "a/b+c==");
		aws_keys_put(keys);
	}
}

static void what_is_ambiguous_is_refused_with_its_line(void **state)
{
	static const char *const cases[][2] = {
		{ "region = a\n", "config:1: a setting comes before any section" },
		{ "[default\n", "config:1: expected [NAME]" },
		{ "[default] region = a\n", "config:1: expected [NAME]" },
		{ "[default]\r\n\r\nhunter2\r\n", "config:3: expected KEY = VALUE" },
		{ "[default]\r\rexport KEY=hunter2", "config:3: expected KEY = VALUE" },
		{ "[default]\naws_session_token = a\n hunter2==\n", "config:3: expected KEY" },
		{ "[default]\ncredential_process = a\n  --pin=hunter2\n",
		  "config:3: expected KEY" },
		{ "[default]\nregion = a\n[profile default]\nREGION = b\n",
		  "config:4: region has another value on line 2" },
		{ "[default]\naws_secret_access_key = \"hunter2\"\n",
		  "config:2: aws_secret_access_key is in quotes" },
		{ "[default]\naws_secret_access_key = a hunter2 #3\n",
		  "config:2: aws_secret_access_key may or may not" },
		{ "[default]\naws_secret_access_key = hunter2\n",
		  "config:2: this profile has half" },
		{ "[default]\n" PAIR "aws_session_token = a hunter2\n",
		  "config:4: aws_session_token holds a stray" },
		{ "[default]\noutput =\n region = a\n", "config:3: region is indented" },
		{ "[default]\nregion =\n endpoint_url = http://a\n",
		  "config:3: endpoint_url is indented" },
		{ "[default]\nservices = x\n", "config:2: the config file has no [services x]" },
		{ "[default]\nservices = x\n[services x]\ns3 =\nendpoint_url = http://a\n",
		  "config:5 is for no service" },
		{ "[default]\ns3 =\n addressing_style = both\n", "config:3 must be auto" },
		{ "[default]\nregion = a/b\n", "not a region's name; check region at /" },
		{ "[default]\ncredential_process = /bin/sh 'hunter2\n",
		  "config:2 has an open quote" },
		{ "[default]\ncredential_process = /bin/cat x | jq\n",
		  "config:2 is run without a shell" },
		{ "[default]\ncredential_process = PIN=hunter2 x\n", "config:2 names no program" },
		{ "[default]\nsso_session = x\n", "config:2: SSO is not supported; use" },
		{ ROLE "source_profile = b\nmfa_serial = x\n", "config:4 needs an MFA code" },
		{ ROLE, "config:2 needs just one of" },
		{ ROLE "source_profile = b\ncredential_source = Environment\n",
		  "needs just one of" },
		{ ROLE "source_profile = b\n", "config:3 names a profile that is in neither" },
		{ ROLE "source_profile = b\n[profile b]\n", "config:3 names a profile without" },
		{ ROLE "source_profile = b\n[b]\n" PAIR,
		  "config:4: in a config file, write [profile b]" },
		{ ROLE "source_profile = default\n", "config:3 makes a loop" },
		{ ROLE "source_profile = b\n[profile b]\nrole_arn = b\nsource_profile = default\n",
		  "config:6 makes a loop" },
		{ ROLE "credential_source = Environment\n",
		  "is Environment, so set its variables" },
		{ ROLE "credential_source = Moon\n", "config:3 must be Environment," },
		{ ROLE "web_identity_token_file = t\nduration_seconds = 1h\n",
		  "config:4 must be a whole" },
		{ ROLE "web_identity_token_file = t\nendpoint_url = http://me:hunter2@a\n",
		  "config:4 must be an http" },
		{ "[default]\nweb_identity_token_file = t\n", "config:2 needs a role_arn" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		fixture_write(CONFIG, cases[i][0]);
		refuse(cases[i][1]);
	}
}

static void a_fault_in_another_profile_does_not_matter(void **state)
{
	fixture_write(CONFIG,
		      "[profile a]\ncredential_process = x\n  --pin hunter2\n"
		      "[profile b] old\n[profile c]\nmy note = hunter2\n"
		      "[sso-session d]\nsso_registration_scopes = a,\n  b\n[default]\n" PAIR);
	find();
	refuse("config:3: expected KEY", .profile = "a");
	refuse("config:4: expected [NAME]", .profile = "b");
	refuse("config:6: expected KEY", .profile = "c");
	fixture_write(CONFIG, "[profile a]\ndefault]\n" PAIR);
	refuse("config:2: expected KEY");
}

static void what_is_no_text_file_is_refused(void **state)
{
	assert_int_equal(mkfifo("pipe", 0600), 0);
	refuse("pipe is not a file", .config_file = "pipe");
	refuse(".aws is not a file", .config_file = ".aws");
	refuse("too large", .config_file = "/dev/zero");
	refuse("No such file or directory; check credentials_file=", .credentials_file = "absent");
	fixture_write(CONFIG, "[");
	assert_int_equal(truncate(CONFIG, 2), 0);
	refuse("save it as UTF-8");
}

static void sources_come_in_the_order_of_the_aws_tools(void **state)
{
	static const struct {
		const char *variables, *credentials, *config;
		enum aws_source_kind kind;
	} cases[] = {
		{ ENV_PAIR WEB, "[default]\n" PAIR, ROLE "source_profile = default",
		  AWS_ENVIRONMENT },
		{ ENV_PAIR "AWS_PROFILE=p", "[p]\n" PAIR, "", AWS_ENVIRONMENT },
		{ WEB, "[default]\n" PAIR, ROLE "source_profile = default", AWS_ROLE },
		{ WEB, "[default]\n" PAIR, "", AWS_WEB_IDENTITY },
		{ "AWS_ACCESS_KEY_ID=", "[default]\n" PAIR, "[default]\ncredential_process = sh",
		  AWS_FILE },
		{ CONTAINER, "", "[default]\ncredential_process = sh\nsso_session = x\n" PAIR,
		  AWS_PROCESS },
		{ CONTAINER "AWS_PROFILE=p", "", "[Profile  \"p\"]\n" PAIR, AWS_FILE },
		{ CONTAINER, "", "", AWS_CONTAINER },
		{ "", "", "", AWS_INSTANCE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		fixture_export(cases[i].variables);
		fixture_write(CREDENTIALS, cases[i].credentials);
		fixture_write(CONFIG, cases[i].config);
		find(.imds = true);
		assert_int_equal(found->source->kind, cases[i].kind);
	}
}

static void a_profile_option_overrides_the_environment(void **state)
{
	fixture_export(ENV_PAIR WEB);
	fixture_write(CREDENTIALS, "[p]\n" PAIR);
	fixture_write("keys", "[default]\n" PAIR);
	find(.profile = "p");
	assert_contains(found->source->name, "profile \"p\" in /tmp/");
	find(.credentials_file = "keys");
	assert_string_equal(skip_prefix(found->source->path, fixture_home), "/keys");
	find(.anonymous = true);
	assert_int_equal(found->source->kind, AWS_ANONYMOUS);
	refuse("no profile \"q\" in", .profile = "q");
	refuse("no credentials: give profile \"default\" an aws_access_key_id",
	       .profile = "default");
	fixture_export("AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=hunter2\r");
	refuse("AWS_SECRET_ACCESS_KEY holds a stray");
}

static void instance_metadata_has_to_be_asked_for(void **state)
{
	refuse("no credentials: set AWS_ACCESS_KEY_ID");
	fixture_write(CONFIG, ROLE "credential_source = Ec2InstanceMetadata\n");
	find();
	assert_string_equal(found->source->base->origin, "http://169.254.169.254");
	fixture_export("AWS_EC2_METADATA_DISABLED=True");
	refuse("config:3 asks for instance metadata; unset");
	refuse("imds asks for instance metadata", .imds = true, .config_file = "/dev/null");
}

static void a_container_token_is_sent_only_to_safe_urls(void **state)
{
	static const char *const allowed[] = { "http://127.0.0.9:1/a?b", "http://[::1]",
					       "http://localhost/",	 "http://169.254.170.23/v1",
					       "http://[fd00:ec2::23]/", "https://a.example/" };

	for (size_t i = 0; i < ARRAY_SIZE(allowed); i++) {
		setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", allowed[i], 1);
		find();
	}
	fixture_export("AWS_CONTAINER_CREDENTIALS_FULL_URI=http://localhost.example/");
	refuse("FULL_URI must use https://");
	fixture_export("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=@a.example/");
	find();
	assert_string_equal(found->source->origin, "http://169.254.170.2");
	fixture_export(CONTAINER "AWS_CONTAINER_AUTHORIZATION_TOKEN=hunter2\r\nx:y");
	refuse("AWS_CONTAINER_AUTHORIZATION_TOKEN holds a stray");
}

static void roles_form_a_chain_of_limited_length(void **state)
{
	struct strbuf text = { 0 };

	for (int i = 0; i < 9; i++)
		strbuf_printf(&text, "[profile %d]\nrole_arn = r%d\nsource_profile = %d\n", i, i,
			      i + 1);
	strbuf_puts(&text, "external_id = x\nduration_seconds = 900\nrole_session_name = me\n"
			   "region = cn-north-1\n[profile 9]\n" PAIR);
	fixture_write(CONFIG, text.data);
	strbuf_free(&text);
	refuse("over 8 roles", .profile = "0");
	find(.profile = "1");
	assert_string_equal(found->source->base->name, "role r2");
	assert_string_equal(found->source->origin, "https://sts.us-east-1.amazonaws.com");
	find(.profile = "8");
	assert_string_equal(found->source->origin, "https://sts.cn-north-1.amazonaws.com.cn");
	sigv4_query(&text, &found->source->words);
	assert_string_equal(text.data,
			    "Action=AssumeRole&DurationSeconds=900&ExternalId=x&RoleArn=r8&"
			    "RoleSessionName=me&Version=2011-06-15");
	strbuf_free(&text);
}

static void sts_defaults_to_aws_only_for_a_store_on_aws(void **state)
{
	fixture_export(WEB);
	refuse("endpoint= names a store that is not AWS's", .endpoint = "https://store.example");
	refuse("say where STS is", .endpoint = "http://ec2-10-0-0-1.compute.amazonaws.com:9000");
	find(.endpoint = "https://bucket.vpce-1.s3.us-east-1.vpce.amazonaws.com");
	assert_string_equal(found->source->origin, "https://sts.us-east-1.amazonaws.com");
	fixture_export(WEB "AWS_ENDPOINT_URL_S3=http://store");
	refuse("AWS_ENDPOINT_URL_S3 names a store");
	fixture_export(WEB "AWS_ENDPOINT_URL_STS=https://sts.amazonaws.com");
	find(.endpoint = "http://store");
	setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true", 1);
	refuse("URLS=false", .endpoint = "http://store");
}

static void the_most_specific_setting_wins(void **state)
{
	static const char *const cases[][4] = {
		{ "", "http://services", "http://profile", "there" },
		{ "AWS_ENDPOINT_URL=http://any AWS_DEFAULT_REGION=b", "http://any", "http://any",
		  "b" },
		{ "AWS_ENDPOINT_URL=http://any AWS_ENDPOINT_URL_S3=http://s3 "
		  "AWS_ENDPOINT_URL_STS=http://sts:80 AWS_DEFAULT_REGION=b AWS_REGION=a",
		  "http://s3", "http://sts", "a" },
		{ "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true AWS_ENDPOINT_URL=http://any",
		  "https://s3.there.amazonaws.com", "https://sts.there.amazonaws.com", "there" },
	};

	fixture_write(CREDENTIALS, "[default]\nregion = there\n" PAIR);
	fixture_write(CONFIG, ROLE
		      "source_profile = default\nregion = here\nservices = mine\n"
		      "s3 =\n  addressing_style = virtual\nendpoint_url = http://profile\n"
		      "ca_bundle = ~/my ca.pem\n[services mine]\nsqs =\n endpoint_url = http://no\n"
		      "S3 =\n\tendpoint_url = http://services\n");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		fixture_export(cases[i][0]);
		find();
		assert_string_equal(found->endpoint, cases[i][1]);
		assert_string_equal(found->source->origin, cases[i][2]);
		assert_string_equal(found->region, cases[i][3]);
	}
	assert_int_equal(found->addressing, AWS_ADDRESSING_VIRTUAL);
	assert_string_equal(skip_prefix(found->ca_bundle, fixture_home), "/my ca.pem");
	fixture_export("");
	find(.endpoint = "http://mine", .addressing = AWS_ADDRESSING_AUTO, .ca_bundle = "/ca");
	assert_string_equal(found->endpoint, "http://mine");
	assert_string_equal(found->ca_bundle, "/ca");
	assert_int_equal(found->addressing, AWS_ADDRESSING_AUTO);
}

static void a_command_is_split_as_by_a_shell(void **state)
{
	static const char *const words[] = { "./my tool", "a b",   "",	  "c\"\\d",
					     "e#f",	  "$HOME", "g\\h" };

	fixture_write(CONFIG,
		      "[default]\ncredential_process = \"./my tool\" a\\ b '' \"c\\\"\\d\"\te#f "
		      "$HOME 'g\\h' # it's a comment\n");
	find();
	assert_string_equal(skip_prefix(found->source->path, fixture_home), "/./my tool");
	assert_int_equal(found->source->words.count, ARRAY_SIZE(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		assert_string_equal(found->source->words.items[i].value, words[i]);
}

static void the_password_database_stands_in_for_home(void **state)
{
	const struct passwd *user = getpwuid(geteuid());
	struct strbuf home = { 0 };

	clearenv();
	aws_home(&home);
	assert_string_equal(strbuf_str(&home), user ? user->pw_dir : "");
	strbuf_free(&home);
}

static void a_bucket_goes_in_the_host_where_it_can_and_should(void **state)
{
	static const struct {
		const char *endpoint, *bucket;
		bool by_default, if_asked;
	} cases[] = {
		{ "https://s3.eu-west-1.amazonaws.com", "my-data", true, true },
		{ "https://s3.amazonaws.com/", "abc", true, true },
		{ "https://s3.cn-north-1.amazonaws.com.cn", "abc", true, true },
		{ "https://s3.eu-west-1.amazonaws.com", "my.data", false, true },
		{ "https://s3.eu-west-1.amazonaws.com", "My_Data", false, false },
		{ "https://s3.eu-west-1.amazonaws.com", "a..b", false, false },
		{ "https://s3.amazonaws.com.example", "abc", false, true },
		{ "http://store:9000", "abc", false, true },
		{ "http://127.0.0.1:9000", "abc", false, false },
		{ "http://[::1]:9000", "abc", false, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *bucket = cases[i].bucket;
		struct http_url url;

		assert_int_equal(http_url_parse(cases[i].endpoint, &url), 0);
		assert_int_equal(s3_is_virtual(AWS_ADDRESSING_AUTO, &url, bucket),
				 cases[i].by_default);
		assert_int_equal(s3_is_virtual(AWS_ADDRESSING_VIRTUAL, &url, bucket),
				 cases[i].if_asked);
		assert_false(s3_is_virtual(AWS_ADDRESSING_PATH, &url, bucket));
		http_url_free(&url);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(files_are_read_as_people_save_them),
		fixture_test(what_is_ambiguous_is_refused_with_its_line),
		fixture_test(a_fault_in_another_profile_does_not_matter),
		fixture_test(what_is_no_text_file_is_refused),
		fixture_test(sources_come_in_the_order_of_the_aws_tools),
		fixture_test(a_profile_option_overrides_the_environment),
		fixture_test(instance_metadata_has_to_be_asked_for),
		fixture_test(a_container_token_is_sent_only_to_safe_urls),
		fixture_test(roles_form_a_chain_of_limited_length),
		fixture_test(sts_defaults_to_aws_only_for_a_store_on_aws),
		fixture_test(the_most_specific_setting_wins),
		fixture_test(a_command_is_split_as_by_a_shell),
		fixture_test(the_password_database_stands_in_for_home),
		fixture_test(a_bucket_goes_in_the_host_where_it_can_and_should),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
