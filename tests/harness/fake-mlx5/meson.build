# Only the headers are wanted: the library stands in for libibverbs and libmlx5.
if not get_option('tests').disabled() and cc.has_header('infiniband/mlx5dv.h')
  shared_module('fake-mlx5',
    'device.c', 'events.c', 'memory.c', 'objects.c', 'ports.c', 'target.c', 'wire.c',
    include_directories: inc,
    c_args: '-fvisibility=default',
    dependencies: [threads, cc.find_library('dl', required: false)],
  )
endif
