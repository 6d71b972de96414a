# The guest runs the release build, which has the other tests disabled.
executable('direct-client', 'direct_client.c',
  link_with: client_core,
  include_directories: [inc, client_inc],
  dependencies: threads,
)
