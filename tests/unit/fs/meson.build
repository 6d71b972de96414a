deps = [fs, jansson]
unit_tests += {
  'options': {'sources': files('test_options.c'), 'deps': deps},

  'nth_ns': {
    'sources': files('test_nth_ns.c', 'nthtree.c') + nth_sources, 'deps': deps,
    'wraps': nth_wraps + 'mime_load', 'slow': true,
  },
}
