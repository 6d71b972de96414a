install_man('s3rdmafs.1', 'libs3rdmafs.3', 'mount.s3rdmafs.8', 's3rdma-gateway.8')
