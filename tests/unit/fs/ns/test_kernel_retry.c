/* The kernel's one retry of a stat, while this mount's commits of the file keep failing. */
#include "unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "cache/cache.h"
#include "memstore.h"
#include "ns/ns.h"

enum {
	ASKER = 1,
	BYSTANDER,
};

static struct memstore bucket;
static struct cache *cache;
static struct ns *ns;
static size_t stored_size;

/* As another client would. Each version is one byte longer than the last. */
static void replace_object(void)
{
	memstore_put(&bucket, "f", "theirs, and longer each time", ++stored_size);
}

static int set_up(void **state)
{
	struct cache_config config = { .store = &bucket.store,
				       .fabric = fabric_http(),
				       .mem = cache_min_mem(CACHE_PART_MIN),
				       .part_size = CACHE_PART_MIN,
				       .timeout = 60 * SEC,
				       .disk.origin = "test" };
	struct ns_config names = { .store = &bucket.store,
				   .ttl = 3600 * SEC,
				   .attrs = true,
				   .enforced = *state,
				   .files_max = 1000,
				   .listing_memory = 32 * MIB };
	struct err err;

	memstore_init(&bucket);
	stored_size = 0;
	replace_object();
	assert_int_equal(cache_create(&config, &cache, &err), 0);
	names.cache = cache;
	return ns_create(&names, &ns);
}

static int tear_down(void **state)
{
	ns_destroy(ns);
	cache_destroy(cache);
	memstore_fini(&bucket);
	return 0;
}

static struct inode *look_up(pid_t thread)
{
	struct ns_entry entry;

	assert_int_equal(ns_lookup_for(ns, ns_root(ns), "f", thread, &entry), 0);
	return entry.inode;
}

static void lose_a_race(struct inode *inode)
{
	struct ns_file *open;

	assert_int_equal(ns_open(ns, inode, O_WRONLY | O_TRUNC, &open), 0);
	replace_object();
	assert_int_equal(ns_close(ns, open), -ESTALE);
}

static int query(struct inode *inode, pid_t thread, struct ns_entry *out)
{
	return ns_finish_query(ns, inode, thread, ns_stat(ns, inode, out), out);
}

/* Return: the inode that the lookup of the retry has found. */
static struct inode *begin_retry(void)
{
	struct inode *first = look_up(ASKER);
	struct ns_entry entry;

	lose_a_race(first);
	assert_int_equal(query(first, ASKER, &entry), -ESTALE);
	return look_up(ASKER);
}

static void a_retry_succeeds_though_another_commit_fails(void **state)
{
	struct inode *inode = begin_retry();
	struct strbuf names = { 0 };
	struct ns_entry entry;

	lose_a_race(inode);
	assert_int_equal(query(inode, ASKER, &entry), 0);
	assert_true(S_ISREG(entry.attr.st_mode));
	assert_int_equal(entry.attr_ttl, 0);
	assert_int_equal(ns_listxattr(ns, inode, ASKER, &names), 0);
	assert_int_equal(query(inode, BYSTANDER, &entry), -ESTALE);
	strbuf_free(&names);
}

static void an_open_after_a_retried_query_is_still_checked(void **state)
{
	struct ns_opener opener = { .thread = ASKER };
	struct inode *inode = begin_retry();
	struct ns_entry entry;
	struct ns_file *open;

	assert_int_equal(query(inode, ASKER, &entry), 0);
	assert_int_equal(entry.attr.st_size, stored_size);
	replace_object();
	assert_int_equal(ns_open_for(ns, inode, O_WRONLY, &opener, &open), -ESTALE);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *ftw)
{
	return remove(path);
}

int main(void)
{
#define RETRY_TEST(name, enforced)                                                                 \
	cmocka_unit_test_prestate_setup_teardown(name, set_up, tear_down, enforced)
	const struct CMUnitTest tests[] = {
		RETRY_TEST(a_retry_succeeds_though_another_commit_fails, NULL),
		RETRY_TEST(a_retry_succeeds_though_another_commit_fails, "enforced"),
		RETRY_TEST(an_open_after_a_retried_query_is_still_checked, NULL),
	};
	char scratch[PATH_MAX]; /* for the changes that are kept */
	int failed;

	snprintf(scratch, sizeof(scratch), "%s/s3rdmafs-retry.XXXXXX",
		 disk_base_dir(&(struct disk_config){ 0 }));
	if (!mkdtemp(scratch) || setenv("TMPDIR", scratch, 1))
		return EXIT_FAILURE;
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	return nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS) || failed;
}
