unit_tests += {
  'base': {'sources': files('test_base.c'), 'deps': [base]},
  'host_limits': {'sources': files('test_host_limits.c'), 'deps': [base]},
  'numa': {'sources': files('test_numa.c'), 'deps': [base]},
}
if check_locks
  unit_tests += {'nosleep': {'sources': files('test_nosleep.c'), 'deps': [base]}}
endif
