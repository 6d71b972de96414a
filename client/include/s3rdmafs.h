/*
 * s3rdmafs.h: reading files on an s3rdmafs mount straight into the program's memory.
 *
 * Open the file as usual, get memory from s3rdmafs_alloc(), and read with s3rdmafs_pread() or a
 * batch. The bytes then go from the store into that memory, without passing through the kernel's
 * page cache. With any other file or memory, and whenever the mount cannot serve a read that way,
 * the library calls pread(2), which gives the same bytes.
 *
 * Errors:    functions return a negative errno, and leave errno undefined.
 * Threading: any thread, but only one at a time may use a batch. Nothing here is async-signal-safe,
 *            and a signal interrupts no wait.
 *
 * See libs3rdmafs(3).
 */
#ifndef S3RDMAFS_H
#define S3RDMAFS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/*
 * Allocate a buffer of @size bytes, which is zeroed and aligned to a page. It takes RAM as it
 * is used, belongs to no particular mount, and outlives any. Reuse buffers: the first read into a
 * page costs about twice as much as later ones.
 *
 * A buffer is shared memory. After fork(2), parent and child see each other's changes, until the
 * child reads into the buffer with this library, which first gives it a copy of its own.
 *
 * Return: 0, -EINVAL if @size is 0, or -ENOMEM.
 */
int s3rdmafs_alloc(size_t size, void **out);

/* Free what s3rdmafs_alloc() returned. No read into it may be in flight. Accepts NULL. */
void s3rdmafs_free(void *data);

/*
 * After a failed RDMA transfer, the library puts fresh pages at the addresses that the transfer
 * could still reach, and reads the range again. That matters only if you have registered the buffer
 * with a device, such as a GPU, which would go on using the old pages. If this number has changed
 * when a read has completed, register the buffer again before the device uses that read's bytes.
 *
 * Return: how often pages have been replaced in the buffer that contains @address.
 */
uint64_t s3rdmafs_generation(const void *address);

/*
 * Read @len bytes at @offset in the file @fd into @data, which may be anywhere in a buffer. A large
 * read is split into many requests that run in parallel. Nothing is read ahead.
 *
 * Return: the number of bytes read, which is less than @len only at the end of the file; or a
 * negative errno, after which the contents of the range are undefined. Either way, nothing writes
 * to the range once this has returned.
 */
ssize_t s3rdmafs_pread(int fd, void *data, size_t len, uint64_t offset);

/* A batch is a set of reads in flight, on any files and buffers. */
struct s3rdmafs_batch;

struct s3rdmafs_completion {
	uint64_t tag;	/* as given to s3rdmafs_batch_add() */
	int64_t result; /* as returned by s3rdmafs_pread() */
};

int s3rdmafs_batch_create(struct s3rdmafs_batch **out);

/*
 * Add a read to the batch, which has no limit on their number. Keep @fd open, and leave the range
 * at @data alone, until s3rdmafs_batch_wait() has returned @tag. Reads start in the order in which
 * they were added. Up to 64 requests go on in the background, and the rest start during later
 * calls on the batch. A read that falls back to pread(2) blocks the call that starts it.
 *
 * Return: 0 or -ENOMEM. All other errors are reported as the read's result.
 */
int s3rdmafs_batch_add(struct s3rdmafs_batch *batch, int fd, void *data, size_t len,
		       uint64_t offset, uint64_t tag);

/*
 * Wait until a read has completed, and store up to @max completions in @out, in no particular
 * order. @timeout_ms is the longest wait, or -1 for no limit.
 *
 * Return: the number of completions; 0 if the time is up or the batch is empty.
 */
unsigned s3rdmafs_batch_wait(struct s3rdmafs_batch *batch, struct s3rdmafs_completion *out,
			     unsigned max, int timeout_ms);

/* Cancel the reads that have not begun, wait for the others, and free the batch. Accepts NULL. */
void s3rdmafs_batch_destroy(struct s3rdmafs_batch *batch);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
