deps = [fs, jansson]
unit_tests += {
  'options': {'sources': files('test_options.c'), 'deps': deps},
}

subdir('ns')
