"""Mounting as a booting host does: by fstab and mount(8), or as a service, with logs elsewhere."""

import re
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import ACCESS_KEY, REPO, SECRET_KEY, faults, is_mounted, program, run, wait_until
from harness.service import Notifications

USUAL = "defaults,_netdev,nofail,noatime,x-systemd.automount,x-systemd.mount-timeout=30"
# The line of mnt alone, since a host also inherits whatever other tests have mounted.
SHOW_MOUNT = 'grep -F " $PWD/mnt " /proc/mounts'


@pytest.fixture
def host(tmp_path):
    """host(script) runs on a host that has the program, and no HOME or PATH.

    What it mounts is its own, and what it starts ends with it. Its syslog is tmp_path/"log".
    """
    for name in ("sbin", "mnt"):
        (tmp_path / name).mkdir()
    for name in ("s3rdmafs", "mount.s3rdmafs"):
        (tmp_path / "sbin" / name).symlink_to(program("s3rdmafs"))
    (tmp_path / "keys").write_text(
        f"[default]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n")
    # Our copies of other tests' mounts would keep their daemons from ending.
    boot = """cd "$0"; umount --all --lazy --no-canonicalize --no-mtab --types fuse.s3rdmafs || :
              mount -t overlay -o ro,lowerdir=sbin:/usr/sbin sbin /usr/sbin
              mount -t tmpfs run /run; mount -t tmpfs dev /dev; ln -s "$0/log" /dev/log
              mknod -m 666 /dev/null c 1 3; mknod /dev/fuse c 10 229
              """

    def make(script, check=True):
        return run("env", "-i", "AWS_EC2_METADATA_DISABLED=true", "unshare", "--mount", "--pid",
                   "--kill-child", "--mount-proc", "sh", "-ec", boot + script, tmp_path,
                   check=check)
    return make


def reaching(server, tmp_path):
    return (f"endpoint={server.endpoint},credentials_file={tmp_path}/keys,config_file=/dev/null,"
            "rdma=off")


@pytest.mark.parametrize("kind", ["fuse.s3rdmafs", "s3rdmafs"])
def test_a_line_of_fstab_mounts(gateway_bucket, host, tmp_path, kind):
    gateway_bucket.put("in/f", b"stored")
    (tmp_path / "fstab").write_text(f"s3://{gateway_bucket.name}/in {tmp_path}/mnt {kind} "
                                    f"{USUAL},noexec,{reaching(gateway_bucket.server, tmp_path)}\n")
    result = host(f"""mount --all --fstab fstab; mount --all --fstab fstab
                      cp mnt/f mnt/copy; {SHOW_MOUNT}; umount mnt; ls mnt""")
    assert result.stderr == ""
    assert re.fullmatch(rf"s3://{gateway_bucket.name}/in \S+/mnt fuse.s3rdmafs "
                        r"rw,nosuid,nodev,noexec,noatime,\S+ 0 0\n", result.stdout)
    assert gateway_bucket.get("in/copy") == b"stored"


def test_drop_privileges_needs_no_other_option_to_be_safe(gateway_bucket, host, tmp_path):
    """mount.fuse3 makes that mount, with suid and dev and without default_permissions."""
    gateway_bucket.put("private", b"secret", Metadata={"mode": "0100600"})
    gateway_bucket.put("id", Path("/usr/bin/id"), Metadata={"mode": "0106755"})
    gateway_bucket.put("device", Metadata={"mode": "020666", "rdev": "259"})
    gateway_bucket.put("shared/", Metadata={"mode": "041777"})
    options = f"drop_privileges,allow_other,{reaching(gateway_bucket.server, tmp_path)}"
    result = host(f"""mount -t fuse.s3rdmafs -o {options} {gateway_bucket.name} mnt
                      (cd mnt; setpriv --reuid=77 --regid=77 --clear-groups sh -ec '
                           cat private || echo >id || mkdir d || chmod 777 id || ./id -u; ./id -g
                           umask 027; echo >shared/a; cp -a shared/a shared/b
                           stat -c %A device shared/b')
                      s3rdmafs umount mnt""")
    assert result.stdout.split() == ["77", "77", "-rw-rw-rw-", "-rw-r-----"]
    assert result.stderr.count("\n") == 4


def test_mount_passes_on_its_flags_and_our_refusal(gateway_bucket, host, tmp_path):
    mount = f"mount -t s3rdmafs -o {reaching(gateway_bucket.server, tmp_path)}"
    result = host(f"""{mount} --fake {gateway_bucket.name} mnt; {SHOW_MOUNT} --count ||
                      {mount} -nvr {gateway_bucket.name} mnt; {SHOW_MOUNT}
                      s3rdmafs umount mnt; {mount} absent mnt""", check=False)
    assert re.match(r"0\n.* fuse.s3rdmafs ro,", result.stdout, re.S)
    assert result.returncode == 1
    assert re.fullmatch('s3rdmafs: error: .*"absent".*NoSuchBucket.*\n', result.stderr)


@pytest.mark.parametrize("level, priorities", [("info", [30, 27]), ("error", [27])])
def test_the_background_logs_to_syslog(gateway_bucket, proxy, host, tmp_path, level, priorities):
    """A syslog priority is 24 for the daemon facility, plus 3 for an error or 6 for information."""
    front = proxy(gateway_bucket.server)
    front.inject(faults.error(403, "AccessDenied"), "put", when=lambda seen: seen.key == "d/")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind(str(tmp_path / "log"))
        host(f"""s3rdmafs {gateway_bucket.name} mnt -o {reaching(front, tmp_path)},log_level={level}
                 mkdir mnt/d || s3rdmafs umount mnt""")
        lines = [syslog.recv(4096, socket.MSG_DONTWAIT).decode() for _ in priorities]
    assert [int(line[1:3]) for line in lines] == priorities
    assert re.search(r' s3rdmafs\[\d+\]: put "d/": HTTP 403 AccessDenied', lines[-1])


def unit_command(name, settings):
    """As systemd would make it: ${NAME} is one word, whatever it holds."""
    unit = (REPO / "contrib/packaging/systemd/s3rdmafs@.service").read_text()
    line = re.search(f"^{name}=-?(.*)", unit, re.M)[1]
    return [re.sub(r"\$\{(\w+)\}", lambda match: settings[match[1]], word)
            for word in shlex.split(line.replace("/usr/bin", str(program("s3rdmafs").parent)))]


def test_the_unit_s_commands_start_stop_and_recover(gateway_bucket, mount, tmp_path, cleanup,
                                                    monkeypatch):
    path = mount(gateway_bucket, start=False).path
    path.rmdir()
    settings = {"SOURCE": f"s3://{gateway_bucket.name}", "MOUNTPOINT": str(path),
                "OPTIONS": f"endpoint={gateway_bucket.server.endpoint}"}
    journal = cleanup.enter_context((tmp_path / "journal").open("a"))
    stream = (tmp_path / "journal").stat()
    monkeypatch.setenv("JOURNAL_STREAM", f"{stream.st_dev}:{stream.st_ino}")
    for ending in ("crash", "stop"):
        with Notifications() as notifications:
            monkeypatch.setenv("NOTIFY_SOCKET", notifications.env["NOTIFY_SOCKET"])
            run(*unit_command("ExecStartPre", settings), check=False)
            daemon = subprocess.Popen(["timeout", "--foreground", "-sKILL", "120",
                                       *unit_command("ExecStart", settings)], stderr=journal)
            cleanup.callback(daemon.terminate)
            notifications.wait_for("READY=1")
            (path / ending).write_bytes(b"data")
            if ending == "crash":
                daemon.send_signal(signal.SIGALRM)  # its time is up
                wait_until(lambda: daemon.poll(), "the kill")
            else:
                run(*unit_command("ExecStop", settings))
                notifications.wait_for("STOPPING=1")
            assert is_mounted(path) == (ending == "crash")
    assert daemon.wait(60) == 0
    assert run(*unit_command("ExecStop", settings)).stderr == ""
    assert gateway_bucket.keys() == ["crash", "stop"]
    assert (tmp_path / "journal").read_text().startswith("<6>mounted s3://")
