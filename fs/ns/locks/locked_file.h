/*
 * locked_file.h: showing the holder of an exclusive lock the file that it has locked.
 *
 * A program opens a file and then waits for its lock, while other nodes take turns at changing it.
 * So taking the lock moves the open file on to the current version, whatever that holds. All the
 * handles of an inode share one page cache, and so they all move. That is done only if every one of
 * them has used flock(), and therefore expects such changes.
 */
#pragma once

#include "ns/inode/ns_state.h"

/*
 * Hold no pin. Return: 0; -ENOLCK if the store has failed; or -ESTALE if the file cannot be moved
 * on, and @open could read old contents and write on the strength of them.
 */
int locked_file_catch_up(struct ns *ns, struct ns_file *open);
