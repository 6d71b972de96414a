unit_tests += {
  'nth_ns': {
    'sources': files('test_nth_ns.c', 'tree_text.c') + nth_sources, 'deps': deps,
    'wraps': nth_wraps + 'mime_load', 'slow': true,
  },
}
