unit_tests += {
  'access_pattern': {'sources': files('test_access_pattern.c', 'fake_listing.c'), 'deps': deps},
  'stat_prefetch': {
    'sources': files('test_stat_prefetch.c', 'fake_listing.c'), 'deps': deps,
    'wraps': [
      'clock_now', 'object_prefetch_discard', 'object_prefetch_start', 'object_prefetch_window',
    ],
  },
  'list_prefetch': {
    'sources': files('test_list_prefetch.c', 'fake_listing.c'), 'deps': deps,
    'wraps': ['clock_now'],
  },
  'walk_plan': {'sources': files('test_walk_plan.c', 'fake_listing.c'), 'deps': deps},
  'create_run': {'sources': files('test_create_run.c'), 'deps': deps},
  'kernel_retry': {'sources': files('test_kernel_retry.c') + memstore_sources, 'deps': deps},
  'rename_order': {'sources': files('test_rename_order.c'), 'deps': deps},

  'name_table': {'sources': files('test_name_table.c'), 'deps': deps, 'wraps': ['calloc']},
  'nth_ns': {
    'sources': files('test_nth_ns.c', 'tree_text.c') + nth_sources, 'deps': deps,
    'wraps': nth_wraps + 'mime_load', 'slow': true,
  },
}
