subdir('disk')
cache_lib = static_library('cache',
  'abort.c', 'buddy.c', 'cache.c', 'commit.c', 'draft.c', 'fence.c', 'fetch.c', 'file.c', 'flush.c',
  'label.c', 'memory.c', 'meta.c', 'meta_merge.c', 'move.c', 'parts.c', 'plan.c', 'pool.c',
  'object_prefetch.c', 'publish.c', 'ranges.c', 'read.c', 'retire.c', 'room.c', 'span.c', 'stream.c',
  'name_spool.c', 'turn.c', 'upload.c', 'version.c', 'waiting.c', 'write.c', 'xattrs.c',
  'kept/files.c', 'kept/note.c', 'kept/replay.c', 'kept/rescue.c', 'kept/store.c', 'kept/tally.c',
  disk_sources,
  dependencies: [transport, jansson, dependency('liburing')],
)
cache = declare_dependency(link_with: cache_lib, dependencies: transport)
