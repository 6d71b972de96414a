/*
 * Each operation of the namespace, with its Nth allocation, request or disk write failing.
 *
 * An operation that succeeds must leave the expected tree. One that fails must leave all of the old
 * tree or all of the new, and nothing that is in neither. Either way, the mount must show the same
 * tree as a fresh mount of the bucket: at once, or after the ttl if the outcome of a request was
 * lost. Files that are waiting for the store are synced before the check, which must succeed.
 */
#include "tree_text.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/thread.h"
#include "ns/inode/ns_state.h"
#include "ns/ops/mime.h"
#include "wrap.h"

#define TTL (3600 * SEC)

struct ns_scenario {
	struct nth_scenario nth;
	const char *before; /* the tree, in the form of tree_text.h */
	int (*work)(void);
	const char *after;   /* the tree that a success leaves; NULL if unchanged */
	const char *between; /* what a failure between two calls of @work may leave */
	void (*prepare)(void);
};

static const struct ns_scenario *scenario;
static const struct ns_creator maker = { .mode = 0750 };
static struct ns *ns;
static struct ns_file *writer;

/* The system's table would take most of a run's time to load. */
WRAP(int, mime_load, const char *path, struct mime **out)
{
	return __real_mime_load("/dev/null", out);
}

static struct ns_config config_with(int64_t ttl)
{
	return (struct ns_config){ .store = &bucket.store,
				   .cache = cache,
				   .ttl = ttl,
				   .owner.umask = 022,
				   .attrs = true,
				   .files_max = 1000,
				   .listing_memory = 32 * MIB };
}

static struct tree_text tree_in_bucket(void)
{
	struct ns_config config = config_with(0);
	struct tree_text tree;
	struct ns *other;

	assert_int_equal(ns_create(&config, &other), 0);
	tree = tree_on(other);
	ns_destroy(other);
	return tree;
}

static void fill_bucket(void)
{
	assert_int_equal(memstore_open_uploads(&bucket), 0);
	memstore_empty(&bucket);
	store_tree(scenario->before);
	if (scenario->prepare)
		scenario->prepare();
}

/* Look up @path with no faults injected. Lookups have scenarios of their own. */
static struct inode *at(const char *path)
{
	struct ns_entry entry = { .inode = ns_root(ns) };
	struct tree_text names = { "" };

	add(&names, "%s", path);
	nth_exempt_thread(true);
	for (char *rest = names.text; rest && *rest;)
		assert_int_equal(
			hold(ns_lookup(ns, entry.inode, strsep(&rest, "/"), 0, &entry), &entry), 0);
	nth_exempt_thread(false);
	return entry.inode;
}

/* Whether all references are gone, except those that keep renamed inodes in memory. */
static bool all_is_forgotten(void)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode, *other;

	DL_FOREACH(ns->all, inode) {
		uint64_t refs = inode->retained;

		DL_FOREACH(ns->all, other)
			refs += other->parent == inode;
		if ((inode->parent && inode->refs != refs) || inode->opens || inode->writers ||
		    inode->pins || inode->frozen)
			return false;
	}
	return true;
}

static void check_outcome(int result)
{
	const char *before = scenario->before, *after = scenario->after ?: before;
	struct tree_text tree = tree_in_bucket();

	if (!result)
		expect_tree(tree.text, after);
	else if (!lies_within(tree.text, before, after, scenario->between) ||
		 !(includes(tree.text, before) || includes(tree.text, after) ||
		   includes(tree.text, scenario->between ?: before)))
		fail_msg("the tree \"%s\" is neither the old nor the new", tree.text);
	if (result && nth_left_doubt())
		nth_skip_time(TTL);
	expect_tree(tree_on(ns).text, tree.text);
}

static void work_once(void)
{
	int result = nth_check(scenario->work());

	nth_end();
	assert_int_equal(ns_sync(ns, ns_root(ns), NS_SYNC_CLOSED), 0);
	check_outcome(result);
	forget_from(ns, 0);
	wait_until(all_is_forgotten());
}

static void run_ns(const struct nth_scenario *nth)
{
	struct ns_config config = config_with(TTL);

	scenario = container_of(nth, struct ns_scenario, nth);
	bucket.page_size = 2;
	assert_int_equal(ns_create(&config, &ns), 0);
	fill_bucket();
	nth_begin();
	work_once();
	nth_recover();
	nth_skip_time(TTL);
	fill_bucket();
	work_once();
	ns_destroy(ns);
}

static void run_start(const struct nth_scenario *nth)
{
	struct ns_config config = config_with(TTL);

	nth_begin();
	if (!nth_check(ns_create(&config, &ns)))
		ns_destroy(ns);
	nth_recover();
}

static int look_up(void)
{
	struct tree_text tree = { "" };
	struct ns_entry entry;
	int ret = ns_lookup(ns, at(""), "none", 0, &entry);

	assert_int_not_equal(ret, 0);
	if (ret == -ENOENT)
		ret = describe(ns, at(""), "", "d", &tree) ?: describe(ns, at(""), "", "f", &tree);
	if (!ret)
		expect_tree(tree.text, scenario->before);
	return ret;
}

static int walk(void)
{
	struct tree_text tree = { "" };
	int ret = describe_dir(ns, at(""), "", &tree);

	if (!ret)
		assert_string_equal(tree.text, scenario->before);
	return ret;
}

static int open_writer(const char *dir, const char *name)
{
	struct ns_entry entry;

	return hold(ns_open_new(ns, at(dir), name, O_WRONLY, &maker, &entry, &writer), &entry);
}

static void begin_writing(const char *dir, const char *name)
{
	nth_exempt_thread(true);
	assert_int_equal(open_writer(dir, name), 0);
	assert_int_equal(file_write(writer->handle, 0, "new", 3), 3);
	nth_exempt_thread(false);
}

/*
 * Check that the open file is visible at @path if the operation succeeded, and that its close
 * stores it in any case.
 */
static int end_writing(int result, const char *path)
{
	nth_end();
	if (!result)
		assert_ptr_equal(at(path), writer->inode);
	assert_int_equal(ns_close(ns, writer), 0);
	return result;
}

static int list_pages(void)
{
	struct tree_text names = { "" };
	int ret;

	begin_writing("", "n");
	ret = list(ns, at(""), &names);
	if (!ret)
		assert_string_equal(names.text, "n;a-b;a;b;c;d;");
	return end_writing(ret, "n");
}

static void hide_a_file(void)
{
	memstore_put(&bucket, "a", "hidden", 6);
}

static int write_and_close(void)
{
	ssize_t written = file_write(writer->handle, 0, "new", 3);
	int ret = ns_close(ns, writer);

	return written < 0 ? written : ret;
}

static int create(void)
{
	return open_writer("d", "n") ?: write_and_close();
}

static int overwrite(void)
{
	return ns_open(ns, at("f"), O_WRONLY | O_TRUNC, &writer) ?: write_and_close();
}

/* Files that are left waiting at the unmount must be stored by the next mount. */
static int shut_down(void)
{
	struct ns_config config = config_with(TTL);
	int ret;

	begin_writing("", "m");
	begin_writing("", "n");
	ret = ns_close_all(ns, false);
	nth_end();
	forget_from(ns, 0);
	ns_destroy(ns);
	assert_int_equal(ns_create(&config, &ns), 0);
	ns_resume(ns);
	return ret;
}

static int make_link(void)
{
	struct ns_entry entry;

	return hold(ns_make(ns, at(""), "l", "to/f", &maker, &entry), &entry);
}

/* The kernel looks a name up before it links or renames anything to it. */
static void look_up_target(const char *dir, const char *name)
{
	struct inode *parent = at(dir);
	struct ns_entry entry;

	nth_exempt_thread(true);
	hold(ns_lookup(ns, parent, name, 0, &entry), &entry);
	nth_exempt_thread(false);
}

/* A link that has failed must leave the file whole, whatever became of the name. */
static int link_unnamed(void)
{
	struct ns_entry entry;
	struct file_view view;
	int ret = hold(ns_open_unnamed(ns, at(""), O_RDWR, &maker, &entry, &writer), &entry);

	if (ret)
		return ret;
	ret = file_write(writer->handle, 0, "new", 3);
	if (ret == 3) {
		look_up_target("d", "n");
		ret = hold(ns_link(ns, entry.inode, at("d"), "n", 0, &entry), &entry);
		nth_end();
		assert_int_equal(file_read(writer->handle, 0, 9, &view), 0);
		assert_int_equal(view.pieces[0].iov_len, 3);
		assert_memory_equal(view.pieces[0].iov_base, "new", 3);
		file_view_release(&view);
	}
	return end_writing(ret, "d/n");
}

static int make_dir(void)
{
	struct ns_entry entry;

	return hold(ns_mkdir(ns, at(""), "n", &maker, &entry), &entry);
}

static void add_folder_marker(void)
{
	memstore_put(&bucket, "d" FOLDER_SUFFIX, "", 0);
}

static int remove_dir(void)
{
	at("d");
	return ns_rmdir(ns, at(""), "d");
}

static int remove_file(void)
{
	struct tree_text names = { "" };

	nth_exempt_thread(true);
	assert_int_equal(list(ns, at("d"), &names), 0);
	nth_exempt_thread(false);
	at("d/f");
	return ns_unlink(ns, at("d"), "f");
}

static int move(const char *dir, const char *name, const char *new_dir, const char *new_name,
		bool replace)
{
	char path[2 * NAME_MAX];

	snprintf(path, sizeof(path), "%s%s%s", dir, *dir ? "/" : "", name);
	at(path);
	look_up_target(new_dir, new_name);
	return ns_rename(ns, at(dir), name, at(new_dir), new_name, replace);
}

static int rename_file(void)
{
	return move("d", "f", "e", "g", false);
}

static int rename_over(void)
{
	return move("", "f", "", "g", true);
}

static int rename_unstored(void)
{
	begin_writing("", "n");
	return end_writing(move("", "n", "d", "m", true), "d/m");
}

static int rename_tree(void)
{
	at("d/f");
	return move("", "d", "", "e", true);
}

static int rename_tree_with_writer(void)
{
	begin_writing("d", "n");
	return end_writing(move("", "d", "", "e", true), "e/n");
}

static int change_mode(void)
{
	struct attrs attrs = { .known = ATTR_MODE, .mode = 0700 };

	return ns_setattr(ns, at("x"), &attrs);
}

static int set_xattr(void)
{
	return ns_setxattr(ns, at("x"), "user.b", "two", 3, 0);
}

static int remove_xattr(void)
{
	return ns_setxattr(ns, at("x"), "user.a", NULL, 0, 0);
}

static const struct ns_scenario scenarios[] = {
	{ { "start", run_start } },
	{ { "lookup", run_ns }, "d/ 750;f 640 text a=one;", look_up },
	{ { "walk", run_ns }, "d/ 755;d/f 600 large;l 777 d/f;x 640;y 604;", walk },
	{ { "readdir", run_ns },
	  "a-b 640;a/ 750;b 640;c 640;d/ 750;",
	  list_pages,
	  "a-b 640;a/ 750;b 640;c 640;d/ 750;n 750 new;",
	  .prepare = hide_a_file },
	{ { "create", run_ns }, "d/ 700;", create, "d/ 700;d/n 750 new;", "d/ 700;d/n 750;" },
	{ { "shutdown", run_ns }, "", shut_down, "m 750 new;n 750 new;" },
	{ { "symlink", run_ns }, "", make_link, "l 777 to/f;" },
	{ { "link", run_ns }, "d/ 700;", link_unnamed, "d/ 700;d/n 750 new;" },
	{ { "overwrite", run_ns },
	  "f 4750 old a=one;",
	  overwrite,
	  "f 750 new a=one;",
	  "f 750 a=one;" },
	{ { "mkdir", run_ns }, "", make_dir, "n/ 750;" },
	{ { "rmdir", run_ns }, "d/ 750;", remove_dir, "", .prepare = add_folder_marker },
	{ { "unlink", run_ns }, "d/ 755;d/f 640 large;", remove_file, "d/ 755;" },
	{ { "rename", run_ns },
	  "d/ 755;d/f 640 text a=one;e/ 750;",
	  rename_file,
	  "d/ 755;e/ 750;e/g 640 text a=one;" },
	{ { "rename_over", run_ns }, "f 640 new;g 600 old;", rename_over, "g 640 new;" },
	{ { "rename_unstored", run_ns },
	  "d/ 750;",
	  rename_unstored,
	  "d/ 750;d/m 750 new;",
	  "d/ 750;n 750 new;" },
	{ { "rename_tree", run_ns },
	  "d/ 750;d/f 640 one;d/s/ 755;d/s/g 600 two;",
	  rename_tree,
	  "e/ 750;e/f 640 one;e/s/ 755;e/s/g 600 two;" },
	{ { "rename_tree_with_writer", run_ns },
	  "d/ 750;",
	  rename_tree_with_writer,
	  "e/ 750;e/n 750 new;",
	  "d/n 750 new;" },
	{ { "chmod", run_ns }, "x 640 text a=one;", change_mode, "x 700 text a=one;" },
	{ { "chmod_directory", run_ns }, "x/ 750 a=one;", change_mode, "x/ 700 a=one;" },
	{ { "setxattr", run_ns }, "x 640 text a=one;", set_xattr, "x 640 text a=one b=two;" },
	{ { "removexattr", run_ns }, "x/ 750 a=one b=two;", remove_xattr, "x/ 750 b=two;" },
};

int main(int argc, char **argv)
{
	return nth_main(argc, argv, &scenarios->nth, ARRAY_SIZE(scenarios), sizeof(*scenarios));
}
