/*
 * A rename has two steps, each under names_lock. The first marks the source: it writes the
 * rename's id into the source's record, in a way that changes nothing that clients can see. Once
 * that is on disk, the second step moves the source. So a crash leaves the old state or the new,
 * and a request that is repeated finds its id at the target. The exception is a new storage class,
 * which is only a label, and comes with the mark.
 *
 * If the request has @new_etag, the first step goes on to compare the two files, without the lock.
 * If they are equal, the second gives the source the target's ETag just before the move, so that
 * the target's readers never see another. A crash can leave the source in place with that ETag.
 */
#include "backend/dir/operations/rename_object.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backend/copy_rules.h"
#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/key_path.h"
#include "backend/dir/files/key_tree.h"
#include "backend/dir/files/object_lookup.h"
#include "backend/dir/files/permissions.h"
#include "backend/dir/files/same_bytes.h"
#include "backend/dir/files/xattr_record.h"

#define ATTEMPTS_MAX 4

/* The source or the target, as one step has found it. */
struct rename_end {
	char path[KEY_MAX + 1];	 /* the key, without a directory's last slash */
	int fd;			 /* or a negative errno */
	int parent;		 /* the directory to sync after the move, or a negative errno */
	bool is_object;		 /* false if it is absent, or is an implied directory */
	struct object_info info; /* if @is_object */
	struct stat st;		 /* if it is a file */
};

/* The ETags of a source and a target that have been found to have the same bytes, or empty. */
struct equal_ends {
	char source[ETAG_SIZE], target[ETAG_SIZE];
};

struct rename_step {
	struct served_root *root;
	const struct rename_request *request;
	const char *id;
	bool is_tree;
	struct equal_ends *equal; /* NULL unless the files are to be compared */

	int bucket;
	struct rename_end source, target;
	struct fields headers; /* the source's */

	enum {
		RENAME_NOT_MARKED,
		RENAME_MARKED,
		RENAME_MOVED,
	} progress;
	const struct rename_end *retagged; /* the moved file, if its new ETag may need a sync */
	struct s3_error *error;
};

static int find_end(struct rename_step *step, const char *key, struct rename_end *end,
		    struct fields *headers)
{
	snprintf(end->path, sizeof(end->path), "%.*s", (int)strlen(key) - step->is_tree, key);
	end->parent = path_open(step->bucket, end->path);
	end->fd = object_find(step->bucket, key, &end->st, &end->info, headers);
	end->is_object = end->fd >= 0;
	if (end->fd == -ENOENT && step->is_tree)
		end->fd = path_open(step->bucket, key);
	return end->fd < 0 && !fs_absent(end->fd) ? object_read_error(end->fd, step->error) : 0;
}

static int check_source(struct rename_step *step)
{
	const struct rename_request *request = step->request;
	const struct rename_end *source = &step->source;
	int found;

	/* The conditions held at the mark, and an earlier attempt may have changed the ETag. */
	if (step->equal && step->progress == RENAME_MARKED)
		return 0;
	if (source->is_object)
		return copy_check_source(&request->source_conditions, &source->info, step->error);
	found = source->fd < 0 ? 0
			       : holds_object(source->parent, path_leaf(source->path),
					      strlen(request->source_key));
	if (found <= 0)
		return object_read_error(found ?: -ENOENT, step->error);
	return preconditions_check_write(&request->source_conditions, NULL, step->error);
}

/* Open both ends, and see how far the rename has got. Unless it is over, check its conditions. */
static int examine(struct rename_step *step)
{
	const struct rename_request *request = step->request;
	struct rename_end *source = &step->source, *target = &step->target;
	int ret;

	step->bucket = bucket_open(step->root, request->name.bucket, step->error);
	if (step->bucket < 0)
		return step->bucket;
	ret = find_end(step, request->name.key, target, NULL)
		      ?: find_end(step, request->source_key, source, &step->headers);
	if (ret)
		return ret;
	if (target->fd >= 0 && record_has_rename(target->fd, NULL, step->id)) {
		step->progress = RENAME_MOVED;
		if (step->equal && record_has_rename(target->fd, &target->st, step->id)) {
			stpcpy(request->new_etag, target->info.etag);
			step->retagged = target;
		}
		return 0;
	}
	if (source->fd >= 0 &&
	    record_has_rename(source->fd, step->is_tree ? NULL : &source->st, step->id))
		step->progress = RENAME_MARKED;
	return check_source(step)
		       ?: preconditions_check_write(&request->conditions,
						    target->is_object ? &target->info : NULL,
						    step->error);
}

static int explain(struct rename_step *step, int errnum)
{
	if (record_is_out_of_reach(errnum) || errnum == -EXDEV || errnum == -EBUSY)
		return s3_error_set(step->error, S3_ERR_NOT_IMPLEMENTED,
				    "this object must be copied instead: %s", strerror(-errnum));
	if (errnum == -ENOTEMPTY)
		return s3_error_set(step->error, S3_ERR_PRECONDITION,
				    "the target directory is not empty");
	return object_write_error(errnum, step->error);
}

/*
 * The record has the @etag, which would otherwise change with the ctime. A new content type applies
 * only once the file has lost its present name, so the name must change for that.
 */
static int write_mark(struct rename_step *step, const char *etag)
{
	const struct rename_request *request = step->request;
	const struct rename_end *source = &step->source;
	struct record_content content = { .headers = &step->headers,
					  .checksum = &source->info.checksum,
					  .etag = etag,
					  .modified = source->info.mtime,
					  .rename = step->id };
	struct fields retyped = { 0 };
	int ret = 0;

	if (request->storage_class) {
		fields_remove(&step->headers, STORAGE_CLASS_HEADER);
		if (strcmp(request->storage_class, STORAGE_CLASS_DEFAULT) != 0)
			fields_add(&step->headers, STORAGE_CLASS_HEADER, request->storage_class);
	}
	if (request->content_type) {
		content.former_name = path_leaf(source->path);
		content.former_type =
			fields_get(&step->headers, "content-type") ?: CONTENT_TYPE_DEFAULT;
		if (strcmp(content.former_name, path_leaf(step->target.path)) == 0)
			return -EOPNOTSUPP;
		ret = fields_copy(&retyped, &step->headers);
		fields_set(&retyped, "content-type", request->content_type);
		content.headers = &retyped;
	}
	if (!ret)
		ret = fields_error(content.headers)
			      ?: record_restamp_file(source->fd, &source->st, &content);
	fields_free(&retyped);
	return ret;
}

static int mark_file(struct rename_step *step)
{
	return write_mark(step, step->source.info.etag)
		       ?: inherit_permissions(step->root, &step->request->name, step->source.fd);
}

static void compare_ends(struct rename_step *step)
{
	const struct object_info *source = &step->source.info;
	struct object_info target;

	if (step->target.is_object && strcmp(source->etag, step->target.info.etag) != 0 &&
	    object_has_same_bytes(step->root, &step->request->name, step->source.fd,
				  &source->checksum, &target)) {
		stpcpy(step->equal->source, source->etag);
		stpcpy(step->equal->target, target.etag);
	}
}

/* Return: whether the source has been given the target's ETag. It can move without that too. */
static bool take_target_etag(struct rename_step *step) REQUIRES(dir_names_lock)
{
	return step->equal && step->target.is_object &&
	       strcmp(step->equal->source, step->source.info.etag) == 0 &&
	       strcmp(step->equal->target, step->target.info.etag) == 0 &&
	       !write_mark(step, step->target.info.etag);
}

/* Foresee what is in the way of the move, so that a hopeless rename leaves the source unmarked. */
static int check_room(const struct rename_step *step)
{
	const struct rename_end *target = &step->target;
	size_t key_len = strlen(target->path) + 1;
	const char *leaf = path_leaf(target->path);
	struct stat st;
	int found;

	if (target->parent < 0)
		return target->parent == -ENOENT ? 0 : target->parent;
	if (target->fd >= 0) {
		found = step->is_tree ? holds_keys_below(target->fd, key_len) : 0;
		return found > 0 ? -ENOTEMPTY : found;
	}
	if (fstatat(target->parent, leaf, &st, AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT ? 0 : -errno;
	found = S_ISDIR(st.st_mode) ? holds_object(target->parent, leaf, key_len) : 1;
	return found > 0 ? -EEXIST : found;
}

static int mark(struct rename_step *step) REQUIRES(dir_names_lock)
{
	int ret = check_room(step);

	if (!ret)
		ret = step->is_tree ? record_set_rename(step->source.fd, step->id)
				    : mark_file(step);
	return ret ? explain(step, ret) : 0;
}

static int make_room(struct rename_step *step) REQUIRES(dir_names_lock)
{
	struct rename_end *target = &step->target;

	if (target->parent == -ENOENT)
		target->parent = path_make(step->root, step->bucket, target->path);
	if (target->parent < 0)
		return target->parent;
	if (!step->is_tree)
		return path_make_room_for_file(target->parent, path_leaf(target->path));
	return target->fd < 0 ? 0 : path_clear_implied(target->fd);
}

/* If another request has rewritten the source's record since the mark, nothing is moved. */
static int move(struct rename_step *step) REQUIRES(dir_names_lock)
{
	struct rename_end *source = &step->source, *target = &step->target;
	const struct object_name name = { step->request->name.bucket, target->path };
	int ret;

	if (step->progress != RENAME_MARKED)
		return 0;
	path_log_move(step->root, &name, source->path);
	ret = make_room(step);
	if (!ret && take_target_etag(step))
		step->retagged = source;
	if (!ret && renameat2(source->parent, path_leaf(source->path), target->parent,
			      path_leaf(target->path), target->fd < 0 ? RENAME_NOREPLACE : 0))
		ret = -errno;
	if (ret) {
		if (step->retagged)
			write_mark(step, source->info.etag);
		path_prune(step->bucket, target->path, &target->parent);
		return explain(step, ret);
	}
	path_prune(step->bucket, source->path, &source->parent);
	if (step->equal)
		stpcpy(step->request->new_etag, (step->retagged ? target : source)->info.etag);
	step->progress = RENAME_MOVED;
	return 0;
}

static int sync_step(struct rename_step *step)
{
	int ret;

	if (step->progress != RENAME_MOVED)
		return fsync(step->source.fd) ? s3_error_sys(step->error, "cannot sync the object")
					      : 0;
	ret = step->retagged ? root_sync_change(step->retagged->fd, step->error) : 0;
	ret = ret ?: root_sync_change(step->target.parent, step->error);
	if (!ret && step->source.parent >= 0)
		ret = root_sync_change(step->source.parent, step->error);
	return ret;
}

/* @plan has the fields that all steps share. *@moved is set if the rename is over. */
static int run_step(const struct rename_step *plan, bool marking, bool *moved)
{
	struct rename_step step = *plan;
	int ret;

	LOCK(&step.root->names_lock);
	ret = examine(&step);
	if (!ret && step.progress != RENAME_MOVED)
		ret = marking ? mark(&step) : move(&step);
	UNLOCK(&step.root->names_lock);
	*moved = step.progress == RENAME_MOVED;
	if (!ret && (marking || *moved))
		ret = sync_step(&step);
	if (!ret && marking && !*moved && step.equal)
		compare_ends(&step);
	fields_free(&step.headers);
	fd_close(&step.target.parent);
	fd_close(&step.target.fd);
	fd_close(&step.source.parent);
	fd_close(&step.source.fd);
	fd_close(&step.bucket);
	return ret;
}

/* This reads the whole tree, so it runs without the lock, and only if the keys get longer. */
static int check_tree_keys(const struct rename_step *plan)
{
	const struct rename_request *request = plan->request;
	size_t from = strlen(request->source_key), to = strlen(request->name.key);
	SCOPED_FD bucket = fs_open_dir(plan->root->fd, request->name.bucket);
	SCOPED_FD dir = bucket < 0 ? bucket : path_open(bucket, request->source_key);
	int ret = dir < 0 || to <= from ? 0 : check_key_growth(dir, from, to - from);

	if (ret == -ENAMETOOLONG)
		return s3_error_set(plan->error, S3_ERR_KEY_TOO_LONG,
				    "a key in the directory would have over %d bytes", KEY_MAX);
	return ret ? s3_error_from_errno(plan->error, ret, "cannot read the directory") : 0;
}

static int check_request(const struct rename_step *plan)
{
	const struct rename_request *request = plan->request;
	const char *rest = skip_prefix(request->name.key, request->source_key);
	int ret = path_check_key(request->name.key, plan->error);

	if (ret)
		return ret;
	if (plan->is_tree != !*path_leaf(request->name.key))
		return s3_error_set(plan->error, S3_ERR_INVALID_REQUEST,
				    "both keys must end in a slash, or neither");
	if (rest && (!*rest || plan->is_tree))
		return s3_error_set(plan->error, S3_ERR_INVALID_REQUEST,
				    "the new key is the old one, or is below it");
	if (plan->is_tree && (request->content_type || request->storage_class))
		return s3_error_set(plan->error, S3_ERR_INVALID_REQUEST,
				    "a directory keeps its content type and storage class");
	return plan->is_tree ? check_tree_keys(plan) : 0;
}

/* The id is the same only for a repeat: a request with the same client token and the same keys. */
static int make_id(const struct rename_request *request, char id[ETAG_SIZE])
{
	struct strbuf identity = { 0 };
	uint8_t unique[16];
	int ret;

	if (!request->client_token) {
		random_bytes(unique, sizeof(unique));
		hex_encode(unique, sizeof(unique), id);
		return 0;
	}
	strbuf_printf(&identity, "%s %zu %s%s", request->client_token, strlen(request->source_key),
		      request->source_key, request->name.key);
	ret = strbuf_error(&identity);
	if (!ret)
		record_etag(identity.data, identity.len, id);
	strbuf_free(&identity);
	return ret;
}

int dir_rename(struct storage *storage, const struct rename_request *request,
	       struct s3_error *error)
{
	bool is_tree = !*path_leaf(request->source_key);
	struct equal_ends equal = { "", "" };
	char id[ETAG_SIZE];
	const struct rename_step plan = { .root = root_of(storage),
					  .request = request,
					  .id = id,
					  .is_tree = is_tree,
					  .equal = request->new_etag && !is_tree ? &equal : NULL,
					  .bucket = -1,
					  .source = { .fd = -1, .parent = -1 },
					  .target = { .fd = -1, .parent = -1 },
					  .error = error };
	int ret = make_id(request, id) ? s3_error_nomem(error) : check_request(&plan);
	bool moved = false;

	for (int i = 0; i < 2 * ATTEMPTS_MAX && !ret && !moved; i++)
		ret = run_step(&plan, i % 2 == 0, &moved);
	if (ret || moved)
		return ret;
	return s3_error_set(error, S3_ERR_SLOW_DOWN, "the object keeps being changed");
}
