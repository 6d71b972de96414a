cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

# A test may include the private headers of the layer that it tests.
private = include_directories('../../cache', '../../fs', '../../transport')

foreach name, extra : {
  'base': [], 'fence': [], 'file': ['memstore.c'], 'health': [], 'listing': [], 'options': [],
  'plan': [], 'pool': [], 's3_parts': [], 'sigv4': [], 'token': [],
}
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name), extra,
      include_directories: private,
      dependencies: [cmocka, fs, curl],
    ),
    timeout: 300,
  )
endforeach
