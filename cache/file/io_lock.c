#include "io_lock.h"

#include "base/thread.h"

void file_io_lock(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	while (file->io_lock.held)
		pthread_cond_wait(&file->io_lock.released, &file->state_lock.mutex);
	file->io_lock.held = true;
	ANALYZE(lock_acquired, &file->io_lock);
	/* A reader may have opened or closed the file since the lock was last held. */
	if (file->content.dirty)
		file->content.dirty->upload.keep_sent = file->readers > 0;
}

/*
 * Whatever ends the need for the lease on a new file's name happens under the I/O lock. After a
 * failure the store may be down, so then nobody waits for the lease to go.
 */
static void release_name(struct file *file) REQUIRES(file_io_lock)
{
	struct lease *lease = NULL;

	LOCK(&file->state_lock);
	if (file->content.base || file->removed || file->failure.error) {
		lease = file->name_lease;
		file->name_lease = NULL;
	}
	UNLOCK(&file->state_lock);
	if (file->failure.error)
		lease_release_later(lease);
	else
		lease_release(lease);
}

void file_io_unlock(struct file *file)
{
	if (file->exclusive)
		release_name(file);

	LOCK_GUARD(&file->state_lock);
	ANALYZE(lock_released, &file->io_lock);
	file->io_lock.held = file->content.copying = false;
	pthread_cond_signal(&file->io_lock.released);
}
