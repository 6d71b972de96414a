# Programs that offer a window of their memory to the gateway, as a client would.
if have_ucx and not get_option('tests').disabled()
  executable('ucx-window', 'ucx_window.c', dependencies: [wire, ucx])
endif

# The guest runs the release build, which has the other tests disabled.
if have_rc
  executable('rc-window', 'rc_window.c', dependencies: [wire, verbs, rdmacm])
endif
