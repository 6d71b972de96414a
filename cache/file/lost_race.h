/*
 * lost_race.h: what becomes of a file whose commit finds that another client has written its key
 * first. upload/race_rule.h has the rules.
 */
#pragma once

#include "state.h"

/* Return: what the file's next commit means to do, which decides how it fares in a race. */
struct write_intent file_intent(struct file *file) REQUIRES(file_io_lock);

/*
 * Some of the base's bytes are about to be changed. With conflict=replace, fetch a small base now
 * and not at the commit, by when another client may have replaced it.
 */
void file_prepare_patch(struct file *file) REQUIRES(file_io_lock);

/*
 * dirty_file_commit() has just returned -ESTALE. Return: 0 if the commit succeeds after all, with a
 * reference in *@stored for file_finish_commit(); or the error that it fails with.
 */
int file_settle_race(struct file *file, struct version **stored) REQUIRES(file_io_lock);

/*
 * The key of a deferred commit holds another object than its base. Return: 0 if that has the same
 * bytes, and the file is then no longer deferred; -EIO if a fault that may pass keeps us from
 * knowing; or -ESTALE. @why explains a failure.
 */
int file_settle_deferred_race(struct file *file, struct err *why) REQUIRES(file_io_lock);
