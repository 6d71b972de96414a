install_man('s3rdmafs.1', 'mount.s3rdmafs.8', 's3rdma-gateway.8')
