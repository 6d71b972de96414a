"""The distribution's filelock package, with a holder on each of two mounts."""

import sys

import pytest

from support.ranks import check_filelock


@pytest.mark.each_store
@pytest.mark.parametrize("kind", ["FileLock", "SoftFileLock"])
def test_filelock_guards_a_counter(bucket, mount, tmp_path, kind):
    check_filelock(sys.executable, kind, [mount(bucket), mount(bucket)], tmp_path)
