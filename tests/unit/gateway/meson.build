foreach name : [
  'aws_chunked', 'checksum_value', 'storage_rules', 'top_k',

  'bounce_buffer', 'conn_cache',
]
  unit_tests += {name: {
    'sources': files('test_@0@.c'.format(name)),
    'deps': [gateway_core],
    'includes': include_directories('../support'),
  }}
endforeach
