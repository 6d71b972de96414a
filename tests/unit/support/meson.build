memstore_sources = files('memstore.c')

# For the tests that fail the Nth call of each kind; see nth.h.
nth_sources = memstore_sources + files('nth.c', 'nth_faults.c')
nth_wraps = [
  'asprintf', 'calloc', 'malloc', 'pthread_create', 'realloc', 'reallocarray', 'strdup', 'strndup',
  'tsearch', 'vasprintf',
  'fallocate64', 'fdatasync', 'fsync', 'ftruncate64', 'linkat', 'mkdirat', 'openat64', 'pwrite64',
  'clock_now', 'cond_wait_until', 'log_write',
]
