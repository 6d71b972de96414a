# A folder for each layer adds its tests to this table, by name:
#   sources   its files
#   deps      what it links
#   includes  where its headers are, if not in the mount's layers
#   wraps     calls that the linker routes to the test, so that they can be made to misbehave
#   threads   it is about concurrency, and runs again under ThreadSanitizer
#   slow      `scripts/test quick` leaves it out
unit_tests = {}

# A test may include the private headers of the layer that it tests.
unit_includes = include_directories('support', '../../cache', '../../fs', '../../transport')
cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

subdir('support')
subdir('base')
subdir('transport')
subdir('cache')
subdir('fs')
subdir('gateway')

foreach name, unit : unit_tests
  suites = unit.get('slow', false) ? ['slow'] : []
  if unit.get('threads', false)
    suites += 'threads'
  elif get_option('b_sanitize') == 'thread'
    continue
  endif

  link_args = []
  foreach call : unit.get('wraps', [])
    link_args += '-Wl,--wrap=' + call
  endforeach
  test(name,
    executable('test_' + name, unit['sources'],
      include_directories: unit.get('includes', unit_includes),
      dependencies: [cmocka, unit['deps']],
      c_args: '-Wno-missing-field-initializers', # tables of cases leave out what is zero
      link_args: link_args,
    ),
    suite: suites,
    timeout: 600,
  )
endforeach
