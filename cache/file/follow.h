/*
 * follow.h: moving a file to a version that another client has made, if that begins with all the
 * bytes of the file's base. cache/file.h has the calls for the layer above.
 */
#pragma once

#include "state.h"

/*
 * A read has found that the key no longer holds the version with the stamp @failed. Ask the store,
 * and follow if possible. Return: 0 if the file has another base now; -ESTALE; or the store's
 * error.
 */
int file_follow_after_read(struct file *file, uint64_t failed);

/* Whether the ancestry of the object that @head describes shows that it begins with the base. */
bool file_base_is_start_of(struct file *file, const struct store_reply *head);

/*
 * Make the object that @head describes the base of the unsaved changes. It must have every byte
 * that they take from the old base. Return: 0 or -ENOMEM.
 */
int file_swap_base(struct file *file, const struct store_reply *head) REQUIRES(file_io_lock);

/*
 * The file is dirty, and a HEAD of its key has given @head. If that object has just the bytes of
 * the base, make it the base of the unsaved changes. Return: whether that was done.
 */
bool file_follow_while_dirty(struct file *file, const struct store_reply *head)
	REQUIRES(file_io_lock);

/*
 * Return: -ESTALE if changing @range through @handle would destroy bytes that another client has
 * appended since the handle was opened, and so perhaps without its program's knowledge; or else 0.
 */
int handle_check_overwrite(const struct file_handle *handle, struct range range)
	REQUIRES(file_io_lock);
