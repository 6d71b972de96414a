/*
 * server.h: the daemon's side of the direct path, which direct/protocol.h describes.
 *
 * Threading: any thread.
 * Blocking:  direct_accept() may sleep to attach a segment, and direct_server_destroy() waits for
 *            the reads in flight.
 */
#pragma once

#include "cache/file.h"
#include "direct/protocol.h"
#include "program_memory.h"

struct direct_server;
struct direct_job; /* one read that a program has asked for */

struct direct_totals {
	uint64_t read_bytes;   /* delivered to programs */
	uint64_t copied_bytes; /* how many of those came from the pool */
	uint64_t buffer_bytes; /* of the programs' memory that is attached now */
	uint64_t fences;       /* reads whose pages a program had to replace */
};

/*
 * One user may have @user_limit bytes of buffers attached, and 0 turns the direct path off. @fabric
 * is borrowed.
 */
int direct_server_create(struct fabric *fabric, uint64_t user_limit, struct direct_server **out);

/* Reads that have not begun are cancelled. Cancel the store's requests first, to end the others. */
void direct_server_destroy(struct direct_server *server);

void direct_server_totals(struct direct_server *server, struct direct_totals *out);

/* Answer DIRECT_FILE_IOCTL. */
int direct_describe(struct direct_server *server, struct file_handle *handle,
		    struct direct_file_info *out);

/*
 * Answer DIRECT_READ_IOCTL. On success, call direct_begin() once the program has that answer, or
 * direct_abandon() if it has not been delivered. Nothing may write to the buffer of a program that
 * thinks that its read was refused. direct_begin() takes the current call (activity/call.h), and
 * ends it when the data has arrived.
 */
int direct_accept(struct direct_server *server, const struct direct_caller *caller,
		  struct file_handle *handle, struct direct_read_args *args,
		  struct direct_job **out);
void direct_begin(struct direct_job *job);
void direct_abandon(struct direct_job *job);
