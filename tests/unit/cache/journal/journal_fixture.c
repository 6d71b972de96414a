#include "journal_fixture.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "cache/meta.h"

struct memstore mem, model;
struct store *store;
struct cache *cache;
char dir[256];
_Atomic enum gate gate;
const char *_Atomic refused_key;

static struct store front;
static atomic_uint cut_off_count;

static void submit(struct store *unused, struct store_req *req)
{
	bool writes = req->op != STORE_GET && req->op != STORE_HEAD && req->op != STORE_LIST;
	const char *refused = refused_key;
	struct store_req copy;

	while (writes && gate == HELD)
		usleep(200);
	if (writes && refused && strcmp(req->key, refused) == 0) {
		req->reply.result = err_set(&req->reply.err, -EACCES, "denied");
	} else if (writes && gate == CUT_OFF) {
		copy = *req;
		if (cut_off_count++ % 2)
			store_call(&mem.store, &copy);
		store_req_fini(&copy);
		req->reply.result = err_set(&req->reply.err, -ECANCELED, "cut off");
		req->reply.expired = true;
	} else {
		mem.store.submit(&mem.store, req);
		return;
	}
	req->done(req);
}

int try_mount(enum commit_mode commit, struct cache **out)
{
	struct cache_config config = {
		.store = &front,
		.fabric = fabric_http(),
		.mem = cache_min_mem(CACHE_PART_MIN),
		.part_size = CACHE_PART_MIN,
		.timeout = 60 * SEC,
		.disk = { .dir = dir, .size = 16 * MIB, .origin = "test", .no_uring = true },
		.commit = commit,
	};

	return cache_create(&config, out, &(struct err){ "" });
}

void mount_as(enum commit_mode commit)
{
	assert_int_equal(try_mount(commit, &cache), 0);
	store = cache_store(cache);
}

void crash(void)
{
	gate = CUT_OFF;
	cache_destroy(cache);
	cache = NULL;
	gate = OPEN;
}

int wait_for_all(void)
{
	gate = OPEN;
	return journal_wait(cache_journal(cache), "", JOURNAL_PATIENTLY);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *ftw)
{
	return remove(path);
}

int set_up(void **state)
{
	snprintf(dir, sizeof(dir), "%s/journal-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	assert_non_null(mkdtemp(dir));
	memstore_init(&mem);
	memstore_init(&model);
	front = mem.store;
	front.submit = submit;
	gate = OPEN;
	refused_key = NULL;
	mount_as(COMMIT_BACKGROUND);
	return 0;
}

int tear_down(void **state)
{
	if (cache)
		crash();
	memstore_fini(&mem);
	memstore_fini(&model);
	return nftw(dir, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

struct store_object look(struct store *in, const char *key)
{
	struct store_req head = { .op = STORE_HEAD, .key = key };
	struct store_object object;
	int ret = store_call(in, &head);

	assert_true(!ret || ret == -ENOENT);
	object = head.reply.object;
	store_req_fini(&head);
	return object;
}

void commit(struct store *to, struct store_req req, const char *label)
{
	struct store_object old = look(to, req.key);
	struct fields meta = { 0 };

	fields_add(&meta, LABEL, label);
	meta_new_write_id(&meta);
	req.meta = &meta;
	req.if_match = *old.etag ? old.etag : NULL;
	req.if_absent = !*old.etag;
	assert_int_equal(store_call(to, &req), 0);
	store_req_fini(&req);
	fields_free(&meta);
}

void put(struct store *to, const char *key, const char *text)
{
	commit(to,
	       (struct store_req){ .op = STORE_PUT,
				   .key = key,
				   .data = { NULL, (char *)text, strlen(text) },
				   .size = strlen(text) },
	       text);
}

bool copy(struct store *to, const char *from, const char *key, const char *label)
{
	struct store_object source = look(to, from);

	if (*source.etag)
		commit(to,
		       (struct store_req){ .op = STORE_COPY,
					   .key = key,
					   .source = from,
					   .source_etag = source.etag,
					   .predecessor = from,
					   .size = source.size },
		       label);
	return *source.etag;
}

void unlink_key(struct store *to, const char *key)
{
	assert_int_equal(store_unlink(to, key, ""), 0);
}

void move(struct store *to, const char *from, const char *key)
{
	if (strcmp(from, key) != 0 && copy(to, from, key, "moved"))
		unlink_key(to, from);
}

void assert_holds(const char *key, const char *text)
{
	struct memstore_object *object = memstore_find(&mem, key);

	assert_string_equal(object ? strbuf_str(&object->data) : "(none)", text ?: "(none)");
}

int describe_kept(void *context, const char *path, const struct kept *kept, int error)
{
	char data[PATH_MAX], text[64] = "";
	int fd;

	assert_non_null(kept);
	snprintf(data, sizeof(data), "%s" KEPT_DATA_SUFFIX, kept->path);
	fd = open(data, O_RDONLY);
	assert_int_equal(read(fd, text, sizeof(text) - 1), kept->size);
	close(fd);
	strbuf_printf(context, "%s=%s(%s) ", kept->key, text, kept_cause_name(kept->cause));
	return 0;
}

void assert_kept(const char *expected)
{
	struct strbuf text = { 0 };

	assert_int_equal(kept_scan(dir, geteuid(), describe_kept, &text), 0);
	assert_string_equal(strbuf_str(&text), expected);
	strbuf_free(&text);
}

void hold_directory(void)
{
	gate = HELD;
	put(store, "d/", "");
}
