base_lib = static_library('base',
  'checksum.c', 'clock.c', 'err.c', 'event.c', 'fields.c', 'histogram.c', 'huge.c', 'log.c',
  'net.c', 'numa.c', 'parse.c', 'prometheus.c', 'service.c', 'signals.c', 'spelling.c', 'strbuf.c',
  'subnet.c', 'text.c', 'thread.c', 'workq.c',
  include_directories: inc,
  dependencies: [threads, crypto, isal],
)
base = declare_dependency(link_with: base_lib, include_directories: inc, dependencies: threads)
