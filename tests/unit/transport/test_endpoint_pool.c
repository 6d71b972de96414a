/*
 * Tests of the endpoint pool: which server is picked, when one is marked down, and how the servers
 * follow the DNS.
 */
#include "unit.h"

#include <netdb.h>
#include <stdio.h>

#include "base/text.h"
#include "s3/endpoints/failure_detection.h"
#include "s3/endpoints/pool.h"
#include "s3/endpoints/refresh.h"

#define ORIGIN "http://store.test:9000"

static struct s3_endpoint_pool pool;
static struct s3_rdma_dialect dialect;
/*
 * The addresses in the DNS, and those that pass a health check. Each character is the N of
 * 10.0.0.N.
 */
static const char *addresses, *serving;

int __wrap_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
		       struct addrinfo **out);
void __wrap_freeaddrinfo(struct addrinfo *list);

static union net_addr address_of(char digit, uint16_t port)
{
	union net_addr addr;

	net_addr_parse((char[]){ '1', '0', '.', '0', '.', '0', '.', digit, 0 }, port, &addr);
	return addr;
}

int __wrap_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
		       struct addrinfo **out)
{
	static struct addrinfo list[10];
	static union net_addr addrs[10];

	for (size_t i = 0; addresses[i]; i++) {
		addrs[i] = address_of(addresses[i], 0);
		list[i] = (struct addrinfo){ .ai_addr = &addrs[i].sa,
					     .ai_next = addresses[i + 1] ? &list[i + 1] : NULL };
	}
	*out = list;
	return *addresses ? 0 : EAI_AGAIN;
}

void __wrap_freeaddrinfo(struct addrinfo *list)
{
}

static int health_check(void *context, struct s3_server *server, struct err *err)
{
	char last = server->name[strlen(server->name) - 1];

	return strchr(serving, last) ? 0 : err_set(err, -EIO, "it is down");
}

/* Make the DNS lookup and every health check due, and wait until they have run. */
static void pass_time(void)
{
	struct s3_server *server;

	LOCK(&pool.lock);
	if (pool.endpoints->next_lookup != FOREVER)
		pool.endpoints->next_lookup = 0;
	for (server = pool.servers; server; server = server->next)
		if (!server->up)
			server->next_check = 0;
	UNLOCK(&pool.lock);
	s3_refresh_start(&pool, (struct s3_health_checker){ .check = health_check }, FOREVER);
}

static struct s3_server *first_server(void)
{
	LOCK_GUARD(&pool.lock);

	return pool.servers;
}

static void report(struct s3_server *server, long status, char peer, uint16_t port)
{
	struct http_call call = { .not_before = clock_now() };

	call.reply = (struct http_reply){ .began = true, .sent = true, .status = status };
	call.reply.peer = address_of(peer, port);
	s3_server_report(server, &call, false);
}

/* Create the pool, as if its first reply had come from 10.0.0.@peer at @port. */
static void open_pool(const char *endpoint, char peer, uint16_t port)
{
	const struct s3_config config = { .endpoint = endpoint, .bucket = "b" };
	struct err err;

	dialect.fabric = fabric_http();
	assert_int_equal(s3_pool_init(&pool, &config, &dialect, &err), 0);
	for (unsigned i = 0; i < pool.endpoint_count; i++)
		pool.endpoints[i].accepted = true;
	report(first_server(), 200, peer, port);
	pass_time();
}

static int close_pool(void **state)
{
	s3_pool_fini(&pool);
	return 0;
}

/* @expected has the last character of each server's name, followed by '!' if it is down. */
static void expect_servers(const char *expected)
{
	struct s3_server_status list[S3_SERVERS_MAX];
	size_t count = s3_pool_list(&pool, list);
	char text[2 * S3_SERVERS_MAX + 1] = "", *end = text;

	for (size_t i = 0; i < count; i++)
		end += sprintf(end, "%c%s", list[i].name[strlen(list[i].name) - 1],
			       list[i].up ? "" : "!");
	assert_string_equal(text, expected);
}

static void an_address_that_has_gone_stays_until_a_replacement_works(void **state)
{
	struct s3_server *held;

	addresses = serving = "23";
	open_pool(ORIGIN, '2', 9000);
	expect_servers("23");
	held = s3_pool_pick(&pool, &(struct s3_server_choice){ 0 });

	addresses = "";
	pass_time();
	expect_servers("23");
	addresses = "4";
	pass_time();
	expect_servers("234!");
	addresses = "5";
	pass_time();
	expect_servers("235!");
	serving = "235";
	pass_time();
	expect_servers("5");

	assert_non_null(skip_prefix(held->name, ORIGIN " at 10.0.0."));
	s3_server_put(held);
}

static void a_name_behind_a_proxy_is_one_server(void **state)
{
	addresses = serving = "23";
	open_pool(ORIGIN, '2', 3128);
	expect_servers("0");
	report(first_server(), 200, '9', 9000);
	pass_time();
	expect_servers("0");
}

static void the_only_server_is_never_dropped(void **state)
{
	addresses = serving = "2";
	open_pool(ORIGIN, '2', 9000);
	for (int i = 0; i < 10; i++)
		report(first_server(), 500, '2', 9000);
	expect_servers("0");
}

static void the_least_busy_is_taken_and_three_failures_in_a_row_drop_it(void **state)
{
	struct s3_server *one, *other;

	serving = "12";
	open_pool("http://10.0.0.1+http://10.0.0.2", '1', 80);
	one = s3_pool_pick(&pool, &(struct s3_server_choice){ 0 });
	for (int i = 0; i < 3; i++) {
		other = s3_pool_pick(&pool, &(struct s3_server_choice){ 0 });
		assert_ptr_not_equal(other, one);
		s3_server_put(other);
	}
	assert_ptr_equal(s3_pool_pick(&pool, &(struct s3_server_choice){ .avoid = other }), one);
	s3_server_put(one);

	for (const long *status = (long[]){ 500, 502, 404, 504, 503, 503, 500, 0 }; *status;
	     status++)
		report(one, *status, '1', 80);
	expect_servers("12");
	report(one, 502, '1', 80);
	expect_servers("1!2");
	assert_ptr_equal(s3_pool_pick(&pool, &(struct s3_server_choice){ .avoid = other }), other);
	s3_server_put(other);
	s3_server_put(one);
}

static void a_lasting_503_drops_a_server_unless_it_says_slow_down(void **state)
{
	struct http_call call = { .reply = { .began = true, .sent = true, .status = 503 } };
	struct s3_server *one;

	serving = "12";
	open_pool("http://10.0.0.1+http://10.0.0.2", '1', 80);
	one = first_server();
	ASSUME_LOCKED(&pool.lock); /* no task is running */
	one->busy_since = clock_now() - 5 * SEC;
	strbuf_puts(&call.reply.body, "<Error><Code>SlowDown</Code></Error>");
	s3_server_report(one, &call, false);
	strbuf_free(&call.reply.body);
	report(one, 503, '1', 80);
	expect_servers("12");
	one->busy_since -= 5 * SEC;
	report(one, 503, '1', 80);
	expect_servers("1!2");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(an_address_that_has_gone_stays_until_a_replacement_works,
					  close_pool),
		cmocka_unit_test_teardown(a_name_behind_a_proxy_is_one_server, close_pool),
		cmocka_unit_test_teardown(a_lasting_503_drops_a_server_unless_it_says_slow_down,
					  close_pool),
		cmocka_unit_test_teardown(the_only_server_is_never_dropped, close_pool),
		cmocka_unit_test_teardown(
			the_least_busy_is_taken_and_three_failures_in_a_row_drop_it, close_pool),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
