"""What the process that leads xdist's workers needs. It does not load e2e/conftest.py."""

import pytest


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_sessionstart(session):
    """With -v, xdist asks each new worker for its version. Under execnet 1.9 that can keep the
    tests off the worker's main thread, where alone they have signals and time-outs."""
    option = session.config.option
    verbosity = option.verbose
    if session.config.pluginmanager.has_plugin("dsession"):
        option.verbose = min(verbosity, 0)
    yield
    option.verbose = verbosity
