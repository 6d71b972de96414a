# These calls pass through disk_faults.c, which can make them misbehave.
disk_wraps = [
  'fabric_raise_lock_limit', 'fallocate64', 'fdatasync', 'futimens', 'io_uring_queue_init',
  'io_uring_submit', 'openat64', 'posix_fadvise64', 'pread64', 'pwrite64', 'sync_file_range',
]

foreach name : ['block_cache', 'cache_dir', 'disk_io', 'eviction', 'spill', 'whole_file']
  unit_tests += {name: {
    'sources': files('test_@0@.c'.format(name), 'disk_fixture.c', 'disk_faults.c'),
    'deps': [cache, dependency('liburing')],
    'wraps': disk_wraps,
    'threads': name in ['disk_io', 'spill'],
  }}
endforeach
