/*
 * sizing.h: how many I/O threads the HTTP engine may have, and how many requests in flight.
 *
 * No locking, no clock and no I/O.
 */
#pragma once

#include <stdint.h>

#define HTTP_THREADS_MIN 2u

/* The lowest concurrency limit that a mount starts with, however small its host. */
#define HTTP_CONCURRENCY_BASE 256u

unsigned http_threads_for(unsigned cores);

/*
 * Return: the most requests of one traffic class to have in flight. @mem is the size of the mount's
 * pool, and @open_max the number of descriptors that the process may have.
 */
unsigned http_concurrency_for(unsigned cores, uint64_t mem, uint64_t open_max);
