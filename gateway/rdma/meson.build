gateway_rdma_sources = files(
  'fabrics.c', 'transfer.c',
  'common/bounce_buffer.c', 'common/conn_cache.c', 'common/event_thread.c',
)
gateway_rdma_deps = []
if have_rc
  gateway_rdma_sources += files(
    'rc/cm_events.c', 'rc/conn.c', 'rc/connect.c', 'rc/device.c', 'rc/device_events.c',
    'rc/device_open.c', 'rc/initiator.c', 'rc/route.c',
  )
  gateway_rdma_deps += [verbs, rdmacm]
endif
if have_ucx
  gateway_rdma_sources += files(
    'ucx/initiator.c', 'ucx/peer.c', 'ucx/program_buffer.c', 'ucx/shm_segment.c',
    'ucx/token_check.c',
  )
  gateway_rdma_deps += ucx_context
endif
