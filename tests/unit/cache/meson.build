subdir('disk')

deps = [cache, jansson]
unit_tests += {
  'fence': {'sources': files('test_fence.c'), 'deps': deps, 'threads': true},
  'file': {'sources': files('test_file.c') + memstore_sources, 'deps': deps},
  'kept': {'sources': files('test_kept.c'), 'deps': deps},
  'meta': {'sources': files('test_meta.c'), 'deps': deps},
  'nth_file': {
    'sources': files('test_nth_file.c', 'nthfile.c') + nth_sources, 'deps': deps,
    'wraps': nth_wraps, 'slow': true,
  },
  'plan': {'sources': files('test_plan.c'), 'deps': deps},
  'pool': {'sources': files('test_pool.c'), 'deps': deps},
}
