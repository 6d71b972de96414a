"""What the tests of gateways with an upstream share."""

import pytest

from conftest import serving
from harness.upstream import UpstreamGateway


@pytest.fixture
def relay(tmp_path_factory, cleanup):
    """relay(store, ..., arguments=, env=, host=, release=): a running gateway before those."""
    return lambda *upstreams, **arguments: cleanup.enter_context(serving(
        UpstreamGateway(tmp_path_factory.mktemp("relay"), upstreams, **arguments)))
