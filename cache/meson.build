cache_lib = static_library('cache',
  'buddy.c', 'cache.c', 'draft.c', 'fence.c', 'file.c', 'memory.c', 'parts.c', 'plan.c',
  'pool.c', 'ranges.c', 'read.c', 'span.c', 'stream.c', 'upload.c', 'uring.c', 'version.c',
  dependencies: [transport, dependency('liburing')],
)
cache = declare_dependency(link_with: cache_lib, dependencies: transport)
