subdir('disk')
subdir('journal')

deps = [cache, jansson]
unit_tests += {
  'ancestry': {'sources': files('test_ancestry.c'), 'deps': deps},
  'cache_sizing': {'sources': files('test_sizing.c'), 'deps': deps},
  'cached_read': {
    'sources': files('test_cached_read.c') + memstore_sources, 'deps': deps, 'threads': true,
  },
  'commit_plan': {'sources': files('test_commit_plan.c'), 'deps': deps},
  'commit_verdict': {'sources': files('test_commit_verdict.c'), 'deps': deps},
  'direct_plan': {'sources': files('test_direct_plan.c'), 'deps': deps},
  'fence': {'sources': files('test_fence.c'), 'deps': deps, 'threads': true},
  'file': {'sources': files('test_file.c') + memstore_sources, 'deps': deps, 'slow': true},
  'index': {'sources': files('test_index.c') + memstore_sources, 'deps': deps, 'threads': true},
  'kept_manifest': {'sources': files('test_kept_manifest.c'), 'deps': deps},
  'log_schedule': {'sources': files('test_log_schedule.c'), 'deps': deps},
  'meta_merge': {'sources': files('test_meta_merge.c'), 'deps': deps},
  'nth_file': {
    'sources': files('test_nth_file.c', 'nth_file_model.c') + nth_sources, 'deps': deps,
    'wraps': nth_wraps, 'slow': true,
  },
  'pool': {'sources': files('test_pool.c'), 'deps': deps},
  'posix_attrs': {'sources': files('test_posix_attrs.c'), 'deps': deps},
  'race_rule': {'sources': files('test_race_rule.c'), 'deps': deps},
  'ranges': {'sources': files('test_ranges.c'), 'deps': deps},
  'readahead': {'sources': files('test_readahead.c'), 'deps': deps},
}
