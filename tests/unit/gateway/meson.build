foreach name : [
  'chunked', 'rules', 'shortlist', 'sum',

  'bounce_buffer', 'conn_cache',
]
  unit_tests += {name: {
    'sources': files('test_@0@.c'.format(name)),
    'deps': [gateway_core],
    'includes': include_directories('../support'),
  }}
endforeach
