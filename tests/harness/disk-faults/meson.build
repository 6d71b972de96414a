if not get_option('tests').disabled()
  shared_module('disk-faults', 'calls.c',
    c_args: ['-fvisibility=default', '-U_FORTIFY_SOURCE'],
    dependencies: cc.find_library('dl', required: false),
  )
endif
