"""The mounts that the tests of lost races share."""

import pytest


@pytest.fixture
def nodes(bucket, mount):
    """nodes(**options): the top directories of two mounts, and the second mount."""
    def make(**options):
        first, second = mount(bucket, **options), mount(bucket, **options)
        return first.path, second.path, second
    return make


@pytest.fixture
def queueing(bucket, mount, front, cache_dir):
    """queueing(**options): a mount with commit=background, behind the proxy."""
    return lambda **options: mount(bucket, endpoint=front.endpoint, commit="background",
                                   cache_dir=cache_dir, rdma="off", **options)
