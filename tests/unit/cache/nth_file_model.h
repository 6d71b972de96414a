/*
 * nth_file_model.h: a file against a plain array, with the Nth call failing.
 *
 * The program goes on after an error. After each of its calls the bucket must hold what it did
 * before, or else the file as it is.
 */
#pragma once

#include "nth.h"

#include "cache/file.h"

struct scenario {
	struct nth_scenario nth;
	void (*work)(void);
	uint64_t base; /* the size of the object at the start; 0 for none */
	unsigned access;
	bool cannot_copy;
};

void run_file(const struct nth_scenario *nth); /* opens the file, does the work, and closes it */

/* For the work. Each makes its calls on the file, and checks what comes of them. */
void write_by(uint64_t off, uint64_t len, bool mapped);
void put(uint64_t off, uint64_t len);
void append(uint64_t len);
void zero(uint64_t off, uint64_t len);
void cut(uint64_t size);
void get(uint64_t off, uint64_t len);
void get_all(void);
void warm(void);
void save(void);
void relabel(void);
void remove_file(void);
void rename_file(void);
void lose_race(void); /* another client replaces the object, and must not be overwritten */
