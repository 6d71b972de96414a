"""The package, and a build of a clone, are installed on a throw-away system and put to work."""

import re
import shutil
import sys

import pytest

from harness import ACCESS_KEY, REPO, SECRET_KEY, MiB, free_port, random_file, run
from harness.trees import describe, shell
from support.machine import Machine
from support.pip import build_wheel


@pytest.fixture
def boot(tmp_path, cleanup):
    """boot(): a Machine that shares tmp_path, with whatever is mounted there by then."""
    def make():
        machine = Machine(tmp_path)
        cleanup.callback(machine.kill)
        machine.start()
        machine.shell('[[ ! -e $REPO/meson.build ]]', REPO=REPO)
        return machine
    return make


def do_the_main_job(machine, prefix):
    """A file goes in through `mount -t`, and out through fstab, by RDMA both ways. Then it is read
    by the direct path: by the manual's example of the library, by dd, and by the Python package."""
    random_file(machine.shared / "original", 9 * MiB)
    [example] = re.findall(r"```c\n(.*?)```", (REPO / "docs/direct-path.md").read_text(), re.S)
    (machine.shared / "count.c").write_text(example)
    machine.shell("""
        [[ $(command -v s3rdmafs) == $PREFIX/bin/s3rdmafs ]]
        mkdir -p "$WORK/store/data" /mnt/data
        cd "$WORK"
        mkdir /root/.aws
        printf '[default]\\naws_access_key_id=%s\\naws_secret_access_key=%s\\n' "$KEY" "$SECRET" \\
            >/root/.aws/credentials
        AWS_ACCESS_KEY_ID=$KEY AWS_SECRET_ACCESS_KEY=$SECRET \\
            s3rdma-gateway --listen "$ADDRESS" --root store &>gateway.log &
        until curl -fs "http://$ADDRESS/-/health"; do kill -0 $!; sleep 0.05; done

        mount -t s3rdmafs -o "endpoint=http://$ADDRESS,mem=64M" s3://data /mnt/data
        cp original /mnt/data/file
        s3rdmafs status --json /mnt/data | grep -E '"rdma_put_bytes": ?9437184'
        s3rdmafs umount /mnt/data
        cmp original store/data/file

        echo "data /mnt/data fuse.s3rdmafs _netdev,nofail,endpoint=http://$ADDRESS,mem=64M 0 0" \\
            >/etc/fstab
        mount /mnt/data
        cp /mnt/data/file copy
        s3rdmafs status --json /mnt/data | grep -E '"rdma_get_bytes": ?9437184'
        s3rdmafs umount /mnt/data
        cmp original copy

        ldconfig
        cc count.c -o count $(pkg-config --cflags --libs s3rdmafs)
        directly() {
            mount /mnt/data
            "$@" >output
            s3rdmafs status --json /mnt/data | grep -E '"direct_read_bytes": ?9437184'
            s3rdmafs umount /mnt/data
        }
        directly ./count /mnt/data/file
        [[ $(<output) == 9437184 ]]

        directly s3rdmafs run dd if=/mnt/data/file bs=9M
        cmp original output

        python3 -m pip install --no-index --target site "$WHEEL"
        PYTHONPATH=site directly python3 -c \\
            'import s3rdmafs, sys; sys.stdout.buffer.write(*s3rdmafs.read_many(["/mnt/data/file"]))'
        cmp original output
        kill $!
        wait $!
        """, PREFIX=prefix, WORK=machine.shared, ADDRESS=f"127.0.0.1:{free_port()}",
                  KEY=ACCESS_KEY, SECRET=SECRET_KEY,
                  WHEEL=build_wheel(sys.executable, machine.shared))


def check_what_comes_with_it(machine, prefix):
    """The system's own tools find the units, the pages and the completion."""
    units = "s3rdmafs@data.service s3rdma-gateway.service"
    assert "s3rdma" not in machine.shell(f"systemd-analyze verify {units}")  # not even a warning
    pages = machine.shell(
        "man -w s3rdmafs libs3rdmafs mount.s3rdmafs s3rdma-gateway | xargs realpath").split()
    assert [page.startswith(f"{prefix}/share/man/") for page in pages] == [True] * 4
    assert machine.shell("""set +eu; . /usr/share/bash-completion/bash_completion
                            _completion_loader s3rdma-gateway; complete -p s3rdma-gateway
                         """) == "complete -F _s3rdma_gateway s3rdma-gateway"


def test_the_package(boot, tmp_path):
    run(REPO / "scripts/package", timeout=280)
    [package] = REPO.glob("build-package/*.deb")
    machine = boot()
    # A minimal system leaves out man pages.
    machine.shell("dpkg --no-triggers --path-include='*' --install $PACKAGE",
                  PACKAGE=shutil.copy(package, tmp_path))
    version = machine.shell("dpkg-query -W -f '${Version}' s3rdmafs")
    assert machine.shell("s3rdmafs --version") == f"s3rdmafs {version}"
    assert machine.shell("find /etc/systemd -name 's3rdma*'") == ""
    assert machine.shell("stat -c %a /etc/s3rdmafs/gateway.conf") == "600"
    assert machine.shell("id -un s3rdma-gateway") == "s3rdma-gateway"
    do_the_main_job(machine, "/usr")
    check_what_comes_with_it(machine, "/usr")

    machine.shell("dpkg --no-triggers --purge s3rdmafs")
    assert machine.shell("cd /.layers; find {etc,usr}/upper -name '*s3rdma*' ! -type c") == ""


@pytest.mark.timeout(900)
@pytest.mark.full
def test_a_clone_is_built_on_a_mount_and_installed(new_gateway, new_bucket, mount, boot, tmp_path):
    """One build shows three things: that git and ninja work on a mount, clang, and installing."""
    # Our own tree may be a tarball, with no history to clone.
    shell(tmp_path, """git init -q --bare origin
                       git --git-dir=origin --work-tree="$REPO" add -A
                       git --git-dir=origin --work-tree="$REPO" commit -qm sources""", REPO=REPO)
    mounted = mount(new_bucket(new_gateway(release=True)), release=True)
    clone = mounted.path / "clone"
    run("git", "clone", f"file://{tmp_path}/origin", clone)
    shell(clone, """CC=clang meson setup build --werror --buildtype=plain -Dtests=disabled >&2
                    ninja -C build >&2""", timeout=600)
    built = describe(clone / "build/fs/s3rdmafs.p")

    mounted.remount()
    assert built and describe(clone / "build/fs/s3rdmafs.p") == built
    assert shell(clone, "git fsck --full; git status --porcelain") == ""
    assert "no work to do" in shell(clone, "ninja -C build")
    assert run(clone / "build/fs/s3rdmafs", "--version").stdout == run(
        mounted.program, "--version").stdout

    machine = boot()
    machine.shell(f"meson install -C {clone}/build; umount {mounted.path}")
    do_the_main_job(machine, "/usr/local")
    check_what_comes_with_it(machine, "/usr/local")
    assert "main.c" in shell(clone, "touch fs/main.c; ninja -C build -n fs/s3rdmafs")
