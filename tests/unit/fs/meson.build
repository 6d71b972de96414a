deps = [fs, jansson]
unit_tests += {
  'direct_scheduler': {
    'sources': files('test_direct_scheduler.c'), 'deps': deps, 'wraps': ['workq_add'],
  },
  'options': {'sources': files('test_options.c'), 'deps': deps},
}

subdir('ns')
