/*
 * io_lock.h: the lock that serialises all changes to one file, and reads of its unsaved data.
 *
 * Unlike the file's state lock, it is held across I/O, so taking it can mean waiting for a whole
 * commit. state.h says what each of the two guards.
 */
#pragma once

#include "state.h"

void file_io_lock(struct file *file) ACQUIRES(file_io_lock);

/* If the file no longer needs the lease on its name, this first waits for that to be released. */
void file_io_unlock(struct file *file) RELEASES(file_io_lock);

/*
 * A rename or an unlink takes the lock in one public function and releases it in another, perhaps
 * on another thread. The first function ends with file_io_lock_park(), and the second begins with
 * file_io_lock_resume(). The lock stays held throughout: these two only inform clang's
 * thread-safety analysis.
 */
static inline void file_io_lock_park(struct file *file) RELEASES(file_io_lock)
{
	ANALYZE(lock_released, &file->io_lock);
}

static inline void file_io_lock_resume(struct file *file) ACQUIRES(file_io_lock)
{
	ANALYZE(lock_acquired, &file->io_lock);
}
