shared_module('s3rdmafs-preload',
  'chunk_pool.c', 'copy.c', 'critical.c', 'fread.c', 'heap.c', 'history.c', 'interpose.c', 'read.c',
  'source.c', 'stream.c', 'stream_table.c',
  include_directories: [inc, client_inc, include_directories('..')],
  link_with: client_core,
  link_args: [
    '-Wl,--exclude-libs,ALL', # the program may use libs3rdmafs itself
    '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free', # see heap.c
    '-Wl,-z,now',
  ],
  dependencies: [threads, cc.find_library('dl', required: false)],
  install: true,
  install_dir: preload_dir,
)
