foreach name : ['journal_changes', 'journal_log', 'journal_model']
  unit_tests += {name: {
    'sources': files('test_@0@.c'.format(name), 'journal_fixture.c') + memstore_sources,
    'deps': [cache, jansson],
    'threads': true,
  }}
endforeach
