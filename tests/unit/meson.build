cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)
