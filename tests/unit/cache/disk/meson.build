# These calls pass through diskfaults.c, which can make them misbehave.
disk_wraps = [
  'fabric_raise_lock_limit', 'fallocate64', 'io_uring_queue_init', 'io_uring_submit', 'openat64',
  'pread64', 'pwrite64', 'sync_file_range',
]

foreach name : ['disk_dir', 'disk_evict', 'disk_io', 'disk_shelf', 'disk_spill']
  unit_tests += {name: {
    'sources': files('test_@0@.c'.format(name), 'diskbed.c', 'diskfaults.c'),
    'deps': [cache, dependency('liburing')],
    'wraps': disk_wraps,
    'threads': name in ['disk_io', 'disk_spill'],
  }}
endforeach
