/*
 * ops.h: what the FUSE operations share. Each operation turns a request from the kernel into a call
 * on the namespace or on an open file.
 */
#pragma once

#include "base/clock.h"
#include "killable_request.h"

/* Each ops_*.c file adds its own operations to the table. */
void ops_add_names(struct fuse_lowlevel_ops *ops);
void ops_add_attrs(struct fuse_lowlevel_ops *ops);
void ops_add_files(struct fuse_lowlevel_ops *ops);
void ops_add_flock(struct fuse_lowlevel_ops *ops);
void ops_add_read(struct fuse_lowlevel_ops *ops);
void ops_add_ioctls(struct fuse_lowlevel_ops *ops);

/*
 * Start the threads that reply to reads which had to wait, and set @mount->read_replier. Stopping
 * waits for the reads in progress, so do it once no more can arrive.
 */
int read_replier_start(struct mount *mount);
void read_replier_stop(struct mount *mount);

/* Reply with the positive @error to the current call, if request_begin() has not been called. */
static inline void reply_error(fuse_req_t req, int error)
{
	call_current()->failed = true;
	fuse_reply_err(req, error);
}

static inline struct ns_file *open_file_of(const struct fuse_file_info *fi)
{
	return (struct ns_file *)(uintptr_t)fi->fh;
}

/*
 * Record which process is writing, so that close_rule.c can decide which close(2) commits the file.
 * Call this before request_begin(), because after that the watcher thread may free @req.
 */
static inline void record_writer(fuse_req_t req, const struct fuse_file_info *fi, uint64_t bytes)
{
	open_file_of(fi)->flushed = false;
	close_rule_record_write(&open_file_of(fi)->users, fuse_req_ctx(req)->pid, bytes);
}

/* The owner and mode for a new file. The kernel has already applied the umask to @mode. */
static inline struct ns_creator maker_of(fuse_req_t req, mode_t mode)
{
	const struct fuse_ctx *caller = fuse_req_ctx(req);

	return (struct ns_creator){ caller->uid, caller->gid, mode, .thread = caller->pid };
}

#define LONGEST_TIMEOUT (INT32_MAX * SEC)

/* Convert an entry of the namespace to libfuse's form. */
static inline struct fuse_entry_param entry_param(const struct ns_entry *entry)
{
	int64_t attr_ttl = MIN(entry->attr_ttl, entry->listing_ttl);

	return (struct fuse_entry_param){
		.ino = (uintptr_t)entry->inode,
		.attr = entry->attr,
		.attr_timeout = (double)MIN(attr_ttl, LONGEST_TIMEOUT) / SEC,
		.entry_timeout = (double)MIN(entry->name_ttl, LONGEST_TIMEOUT) / SEC,
	};
}
