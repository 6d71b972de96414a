client_inc = include_directories('include')

# The preload links these objects too, and keeps their names to itself.
client_core = static_library('client',
  'lib/batch.c', 'lib/buffer.c', 'lib/file_info.c', 'lib/process.c', 'lib/queue.c',
  shared_memory_sources,
  include_directories: [inc, client_inc],
  dependencies: threads,
  pic: true,
)

client_lib = shared_library('s3rdmafs',
  link_whole: client_core,
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'lib/libs3rdmafs.map',
    '-Wl,-z,nodelete', # its fork handlers and its buffers outlive dlclose()
  ],
  link_depends: 'lib/libs3rdmafs.map',
  version: '1.0.0',
  install: true,
)
client = declare_dependency(link_with: client_lib, include_directories: client_inc)

install_headers('include/s3rdmafs.h')
import('pkgconfig').generate(
  name: 's3rdmafs',
  description: 'Reads files on an s3rdmafs mount straight into the memory of a program',
  libraries: ['-L${libdir}', '-ls3rdmafs'],
)

subdir('python')
subdir('preload')
