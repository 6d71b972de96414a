#include "disk_fixture.h"

#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"

struct disk_fixture fixture;

static struct event freed;
static struct fabric fabric; /* ordinary memory, which a fence replaces with new memory */
static bool may_mount;
static char scratch_base[200];

const char *fixture_path(const char *dir, const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	return path;
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *ftw)
{
	return remove(path);
}

void fixture_remove(const char *path)
{
	assert_int_equal(nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS), 0);
}

int fixture_setup(void **state)
{
	struct err err;

	snprintf(fixture.root, sizeof(fixture.root), "%s/s3rdmafs-disk.XXXXXX", scratch_base);
	assert_non_null(mkdtemp(fixture.root));
	setenv("TMPDIR", fixture.root, 1);
	snprintf(fixture.cache_dir, sizeof(fixture.cache_dir), "%s/some/cache", fixture.root);
	snprintf(fixture.user_dir, sizeof(fixture.user_dir), "%s/s3rdmafs-v1-%u", fixture.cache_dir,
		 geteuid());
	plain_transfers = fixed_transfers = submissions = 0;
	return pool_create(&fabric, FIXTURE_POOL_BLOCKS * FIXTURE_POOL_BLOCK, FIXTURE_POOL_BLOCK,
			   &freed, &fixture.pool, &err);
}

int fixture_teardown(void **state)
{
	faults = (struct disk_faults){ 0 };
	if (fixture.disk)
		disk_close(fixture.disk);
	fixture.disk = NULL;
	pool_destroy(fixture.pool);
	umount2(fixture.root, MNT_DETACH);
	fixture_remove(fixture.root);
	return 0;
}

static void write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		perror(path);
	if (fd >= 0)
		close(fd);
}

/* Enter a private mount namespace, so that our mounts disappear with the process. */
static bool unshare_mounts(void)
{
	char uid_map[32], gid_map[32];

	snprintf(uid_map, sizeof(uid_map), "%u %u 1", geteuid(), geteuid());
	snprintf(gid_map, sizeof(gid_map), "%u %u 1", getegid(), getegid());
	if (unshare(CLONE_NEWNS)) {
		if (unshare(CLONE_NEWUSER | CLONE_NEWNS))
			return false;
		write_text("/proc/self/setgroups", "deny");
		write_text("/proc/self/uid_map", uid_map);
		write_text("/proc/self/gid_map", gid_map);
	}
	return mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0;
}

bool fixture_mount_tmpfs(uint64_t size)
{
	char options[48];

	snprintf(options, sizeof(options), "size=%llu,mode=700", (unsigned long long)size);
	return may_mount && mount("tmpfs", fixture.root, "tmpfs", 0, options) == 0;
}

int fixture_run(const struct CMUnitTest *tests, size_t count)
{
	static struct fabric_ops ops;
	int failed;

	log_init("test", LOG_LEVEL_WARN);
	snprintf(scratch_base, sizeof(scratch_base), "%s", getenv("TMPDIR") ?: "/var/tmp");
	may_mount = unshare_mounts();
	event_init(&freed);
	ops = *fabric_http()->ops;
	ops.rekey = NULL;
	fabric.ops = &ops;
	failed = _cmocka_run_group_tests("io_uring", tests, count, NULL, NULL);
	fixture.no_uring = true;
	return failed + _cmocka_run_group_tests("plain", tests, count, NULL, NULL);
}

struct disk_config fixture_config(uint64_t size)
{
	return (struct disk_config){ .dir = fixture.cache_dir,
				     .size = size,
				     .origin = "store/bucket",
				     .no_uring = fixture.no_uring,
				     .part_size = FIXTURE_PART };
}

struct disk *fixture_open_with(struct disk_config config)
{
	struct disk *disk = NULL;
	struct err err;

	if (disk_open(&config, fixture.pool, &disk, &err))
		fail_msg("%s", err.msg);
	return disk;
}

void fixture_open(uint64_t size)
{
	if (fixture.disk)
		disk_close(fixture.disk);
	fixture.disk = NULL;
	fixture.disk = fixture_open_with(fixture_config(size));
}

struct disk_status fixture_status(void)
{
	struct disk_status status;

	disk_status(fixture.disk, &status);
	return status;
}

/* A pattern with a prime period, so that no shift by whole pages maps it to itself. */
char *fixture_bytes(uint64_t seed, struct range range)
{
	size_t len = range_len(range), period = MIN(len, 1021);
	char *data = aligned_alloc(64 * KIB, align_up(len + 1, 64 * KIB));

	for (size_t i = 0; i < period; i++)
		data[i] = (seed * 1021 + (range.start + i) % 1021) * UINT64_C(0x9e3779b97f4a7c15) >>
			  56;
	for (size_t done = period; done < len; done *= 2)
		memcpy(data + done, data, MIN(done, len - done));
	return data;
}

struct numbered_object {
	char key[16];
	struct store_object object;
	struct disk_piece piece;
};

static struct block_cache_key describe(struct numbered_object *out, unsigned number, uint64_t size)
{
	*out = (struct numbered_object){ .object = { .size = size, .etag = "v1" },
					 .piece.range.end = size };
	snprintf(out->key, sizeof(out->key), "%u", number);
	out->piece.data = fixture_bytes(number, out->piece.range);
	return (struct block_cache_key){ .key = out->key, .object = &out->object };
}

int fixture_put(struct disk *disk, unsigned number, uint64_t size)
{
	struct numbered_object object;
	int ret = block_cache_write(disk, describe(&object, number, size), &object.piece);

	free(object.piece.data);
	return ret;
}

bool fixture_get(struct disk *disk, unsigned number, uint64_t size)
{
	struct numbered_object object;
	struct block_cache_key name = describe(&object, number, size);
	struct disk_piece piece = { { 0, size }, fixture_bytes(~number, object.piece.range), NULL };
	bool found = !range_len(block_cache_read(disk, name, &piece));

	if (found && memcmp(piece.data, object.piece.data, size) != 0)
		abort(); /* cmocka's assertions do not work in threads or child processes */
	free(piece.data);
	free(object.piece.data);
	return found;
}

int fixture_spill(struct spill *spill, uint64_t seed, struct range range)
{
	struct disk_piece piece = { range, fixture_bytes(seed, range), NULL };
	int ret = spill_write(spill, &piece, 1);

	free(piece.data);
	return ret;
}

bool fixture_spill_holds(struct spill *spill, uint64_t seed, struct range range)
{
	struct disk_piece piece = { range, fixture_bytes(~seed, range), NULL };
	char *wanted = fixture_bytes(seed, range);
	bool same = !spill_read(spill, &piece, 1) && !memcmp(piece.data, wanted, range_len(range));

	free(wanted);
	free(piece.data);
	return same;
}

static struct fixture_scan scan;

static int scan_one(const char *path, const struct stat *st, int type, struct FTW *ftw)
{
	if (skip_prefix(path, fixture.user_dir))
		scan.bytes += st->st_blocks * 512;
	scan.exposed_to_others += !!(st->st_mode & 077);
	scan.files += type == FTW_F;
	if (type == FTW_F && strlen(path) == strlen(fixture.user_dir) + strlen("/00/") + 64) {
		scan.blocks++;
		snprintf(scan.a_block, sizeof(scan.a_block), "%s", path);
	}
	return 0;
}

struct fixture_scan fixture_scan(void)
{
	scan = (struct fixture_scan){ 0 };
	assert_int_equal(nftw(fixture.root, scan_one, 8, FTW_PHYS), 0);
	return scan;
}

/*
 * The pool has a thread, so destroy it around the fork: the sanitizers' allocator can deadlock in
 * the child if another thread was inside it at the fork.
 */
pid_t fixture_fork(bool (*body)(void))
{
	struct err err;
	pid_t child;

	assert_null(fixture.disk);
	pool_destroy(fixture.pool);
	child = fork();
	assert_true(child >= 0);
	assert_int_equal(pool_create(fabric_http(), FIXTURE_POOL_BLOCK, FIXTURE_POOL_BLOCK, &freed,
				     &fixture.pool, &err),
			 0);
	if (child)
		return child;
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	_exit(!body());
}

int fixture_wait(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, WUNTRACED), child);
	return status;
}
