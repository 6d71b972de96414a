# The client library is built from these too, as it may depend on nothing but libc.
shared_memory_sources = files('huge_pages.c', 'shared_segment.c')

base_sources = files(
  'checksum.c', 'clock.c', 'did_you_mean.c', 'err.c', 'event.c', 'fields.c', 'histogram.c',
  'host_limits.c', 'log.c', 'net.c', 'numa.c', 'parse.c', 'prometheus.c', 'service.c', 'signals.c',
  'strbuf.c', 'subnet.c', 'text.c', 'thread.c', 'workq.c',
)
base_sources += shared_memory_sources

# These calls pass through nosleep.c, which sees that they are not made under the wrong lock.
nosleep_wraps = []
if check_locks
  base_sources += files('nosleep.c')
  foreach call : [
    'pthread_cond_clockwait', 'pthread_cond_wait', 'pthread_mutex_lock', 'pthread_mutex_unlock',
    'close', 'fallocate64', 'fdatasync', 'fopen64', 'fstat64', 'fstatat64', 'fsync', 'ftruncate64',
    'linkat', 'mkdirat', 'nanosleep', 'open64', 'openat64', 'opendir', 'poll', 'pread64',
    'pthread_join', 'pwrite64', 'read', 'renameat', 'stat64', 'statvfs64', 'sync_file_range',
    'syncfs', 'unlinkat', 'usleep', 'write',
  ]
    nosleep_wraps += '-Wl,--wrap=' + call
  endforeach
endif

base_lib = static_library('base', base_sources,
  include_directories: inc,
  dependencies: [threads, crypto, isal],
)
base = declare_dependency(
  link_with: base_lib,
  link_args: nosleep_wraps,
  include_directories: inc,
  dependencies: threads,
)
