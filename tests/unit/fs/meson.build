deps = [fs, jansson]
unit_tests += {
  'direct_scheduler': {
    'sources': files('test_direct_scheduler.c'), 'deps': deps, 'wraps': ['workq_add'],
  },
  'killable_request': {
    'sources': files('test_killable_request.c', '../../../fs/fuse/killable_request.c'),
    'deps': deps + [fuse], 'wraps': ['fuse_req_ctx', 'fuse_req_userdata'], 'threads': true,
  },
  'top': {'sources': files('test_top.c'), 'deps': deps, 'wraps': ['clock_now']},
  'options': {'sources': files('test_options.c'), 'deps': deps},
}

subdir('ns')
