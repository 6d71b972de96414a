/*
 * nth_file_model.h: file operations, compared with a plain array as the model, while the Nth call
 * fails (nth.h).
 *
 * The scenario goes on after an error. After each operation, the bucket must hold either what it
 * held before, or the file's current contents.
 */
#pragma once

#include "nth.h"

#include "cache/file.h"

struct file_scenario {
	struct nth_scenario nth;
	void (*work)(void);
	uint64_t base; /* the size of the object at the start; 0 for none */
	unsigned access;
	bool cannot_copy;
};

/* Open the file, run the scenario's @work, close the file, and check the result. */
void run_file(const struct nth_scenario *nth);

/* The steps for @work to use. Each does one operation on the file and the model, and checks it. */
void do_write_by(uint64_t off, uint64_t len, bool mapped);
void do_write(uint64_t off, uint64_t len);
void do_append(uint64_t len);
void do_zero(uint64_t off, uint64_t len);
void do_truncate(uint64_t size);
void do_read(uint64_t off, uint64_t len);
void do_read_all(void);
void do_warm(void);
void do_sync(void);
void do_change_meta(void);
void do_remove(void);
void do_rename(void);
void lose_race(void); /* another client writes the object, which must then survive */
