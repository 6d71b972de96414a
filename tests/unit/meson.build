cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

# A test may include the private headers of the layer that it tests.
private = include_directories('../../cache', '../../fs', '../../transport')

# These are about concurrency, and run again under ThreadSanitizer. No others are built for that.
threaded = ['aws_keys', 'disk_io', 'disk_spill', 'fence', 's3_parts']
only_threaded = get_option('b_sanitize') == 'thread'

foreach name, extra : {
  'aws_keys': ['awsbed.c'], 'aws_settings': ['awsbed.c'],
  'base': [], 'fence': [], 'file': ['memstore.c'], 'health': [], 'kept': [], 'listing': [],
  'meta': [], 'numa': [], 'options': [], 'pacing': [], 'plan': [], 'pool': [], 's3_parts': [],
  'sigv4': [], 'token': [],
}
  if only_threaded and not threaded.contains(name)
    continue
  endif
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name), extra,
      include_directories: private,
      dependencies: [cmocka, fs, curl, jansson],
    ),
    suite: threaded.contains(name) ? ['threads'] : [],
    timeout: 300,
  )
endforeach

if check_locks and not only_threaded
  test('nosleep', executable('test_nosleep', 'test_nosleep.c', dependencies: [cmocka, base]))
endif

test('roster',
  executable('test_roster', 'test_roster.c',
    include_directories: private,
    dependencies: [cmocka, transport, curl],
    link_args: ['-Wl,--wrap=getaddrinfo', '-Wl,--wrap=freeaddrinfo'],
  ),
  suite: ['threads'],
)

# These calls pass through diskfaults.c, which can make them misbehave.
disk_wraps = []
foreach call : [
  'fabric_raise_lock_limit', 'fallocate64', 'io_uring_queue_init', 'io_uring_submit', 'openat64',
  'pread64', 'pwrite64', 'sync_file_range',
]
  disk_wraps += '-Wl,--wrap=' + call
endforeach

foreach name : ['disk_dir', 'disk_evict', 'disk_io', 'disk_shelf', 'disk_spill']
  if only_threaded and not threaded.contains(name)
    continue
  endif
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name), 'diskbed.c', 'diskfaults.c',
      include_directories: private,
      dependencies: [cmocka, cache, dependency('liburing')],
      link_args: disk_wraps,
    ),
    suite: threaded.contains(name) ? ['threads'] : [],
    timeout: 300,
  )
endforeach

if only_threaded
  subdir_done()
endif

# And these through nthfaults.c, which fails the Nth.
nth_wraps = []
foreach call : [
  'asprintf', 'calloc', 'malloc', 'pthread_create', 'realloc', 'reallocarray', 'strdup', 'strndup',
  'tsearch', 'vasprintf',
  'fallocate64', 'fdatasync', 'fsync', 'ftruncate64', 'linkat', 'mkdirat', 'openat64', 'pwrite64',
  'clock_now', 'cond_wait_until', 'log_write',
]
  nth_wraps += '-Wl,--wrap=' + call
endforeach

foreach name, extra : {
  'nth_file': {'source': 'nthfile.c', 'wraps': []},
  'nth_ns': {'source': 'nthtree.c', 'wraps': ['-Wl,--wrap=mime_load']},
}
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name), extra['source'],
      'memstore.c', 'nth.c', 'nthfaults.c',
      include_directories: private,
      dependencies: [cmocka, fs, jansson],
      c_args: '-Wno-missing-field-initializers', # the tables of scenarios leave out what is zero
      link_args: nth_wraps + extra['wraps'],
    ),
    timeout: 600,
  )
endforeach
