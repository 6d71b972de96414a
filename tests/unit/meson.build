cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

# A test may include the private headers of the layer that it tests.
private = include_directories('../../cache', '../../fs', '../../transport')

foreach name, extra : {
  'base': [], 'fence': [], 'file': ['memstore.c'], 'health': [], 'listing': [], 'meta': [],
  'options': [], 'plan': [], 'pool': [], 's3_parts': [], 'sigv4': [], 'token': [],
}
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name), extra,
      include_directories: private,
      dependencies: [cmocka, fs, curl],
    ),
    timeout: 300,
  )
endforeach

# These calls pass through diskfaults.c, which can make them misbehave.
disk_wraps = []
foreach call : [
  'fabric_raise_lock_limit', 'io_uring_queue_init', 'io_uring_submit', 'openat64', 'pread64',
  'pwrite64',
]
  disk_wraps += '-Wl,--wrap=' + call
endforeach

foreach name : ['disk_dir', 'disk_evict', 'disk_io', 'disk_shelf', 'disk_spill']
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name), 'diskbed.c', 'diskfaults.c',
      include_directories: private,
      dependencies: [cmocka, cache, dependency('liburing')],
      link_args: disk_wraps,
    ),
    timeout: 300,
  )
endforeach
