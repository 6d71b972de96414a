gateway_cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

foreach name : ['chunked', 'keeper', 'rules', 'shortlist', 'stage', 'sum']
  test(name,
    executable('test_' + name, 'test_' + name + '.c',
      include_directories: '../../tests/unit',
      dependencies: [gateway_core, gateway_cmocka],
    ),
    suite: 'gateway',
  )
endforeach

# A client's memory, for the end-to-end tests.
if have_ucx and not get_option('tests').disabled()
  executable('ucx-window', 'ucx_window.c', dependencies: [wire, ucx])
endif

# The guest runs the release build, which has the other tests disabled.
if have_rc
  executable('rc-window', 'rc_window.c', dependencies: [wire, verbs, rdmacm])
endif
