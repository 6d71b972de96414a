"""Bash completion, in a real shell."""

import shlex
import subprocess

from harness import REPO, Mount, program
from harness.daemon import PATIENCE
from support.help_text import defined_by_help

INSERT_ALL, HOME = "\x1b*", "\x01"  # readline's keys


def type_in(directory, *lines):
    """Type each of these into bash, and give the words that its line then has."""
    folders = ":".join(str(program(name, release=True).parent)
                       for name in ("s3rdmafs", "s3rdma-gateway"))
    keys = [". /usr/share/bash-completion/bash_completion",
            f". {shlex.quote(str(REPO))}/contrib/completion/s3rdmafs.bash",
            *(f"{line}{HOME}printf '%s|' \x05; echo" for line in lines), "exit\n"]
    output = subprocess.run(
        ["bash", "--norc", "-i"], input="\n".join(keys), cwd=directory, text=True, timeout=PATIENCE,
        env={"PATH": f"{folders}:/usr/bin:/bin", "INPUTRC": "/dev/null", "HISTFILE": ""},
        capture_output=True, check=True, start_new_session=True).stdout
    return [line.split("|")[:-1] for line in output.splitlines()]


def test_all_that_the_help_names_is_offered(tmp_path):
    commands, flags, options = defined_by_help("s3rdmafs")
    first, listed, gateway, *by_command = type_in(
        tmp_path, *(line + INSERT_ALL for line in [
            "s3rdmafs ", "s3rdmafs s3://b /m -o ", "s3rdma-gateway ", "s3rdmafs -",
            *(f"s3rdmafs {command} -" for command in commands)]))
    assert set(first[1:]) == commands
    assert set(listed[4:]) == options
    assert set(gateway[1:]) == defined_by_help("s3rdma-gateway").flags
    assert {word for line in by_command for word in line if word.startswith("-")} == flags


def test_a_tab_finishes_the_word(tmp_path):
    (tmp_path / "nvme").mkdir()
    (tmp_path / "notes.pem").touch()
    cases = {
        "s3rdmafs sta": "s3rdmafs status",
        "s3rdmafs status --w": "s3rdmafs status --watch",
        "s3rdmafs top --sort wr": "s3rdmafs top --sort written",
        "s3rdmafs warm --h": "s3rdmafs warm --help",
        "s3rdmafs b /m -o wa": "s3rdmafs b /m -o wa",
        "s3rdmafs b /m -o timeout=": "s3rdmafs b /m -o timeout=",
        "s3rdmafs umount --w": "s3rdmafs umount --w",
        "s3rdmafs warm no": "s3rdmafs warm notes.pem",
        "s3rdmafs run sha256s": "s3rdmafs run sha256sum",
        "s3rdmafs run -- cat no": "s3rdmafs run -- cat notes.pem",
        "s3rdmafs s3://b/p n": "s3rdmafs s3://b/p nvme/",
        "s3rdmafs b /m -o ro,allow": "s3rdmafs b /m -o ro,allow_other",
        "s3rdmafs b /m -oallow": "s3rdmafs b /m -oallow_other",
        "s3rdmafs doctor b -o endpoint=http://h:9,par": "s3rdmafs doctor b -o endpoint=http://h:9,"
                                                        "part_size=",
        "s3rdmafs b /m -o mem=1G,rdma=a": "s3rdmafs b /m -o mem=1G,rdma=auto",
        "s3rdmafs b /m -o rdma=u": "s3rdmafs b /m -o rdma=ucx",
        "s3rdmafs b /m -o ttl=": "s3rdmafs b /m -o ttl=inf",
        "s3rdmafs b /m -o attrs=of": "s3rdmafs b /m -o attrs=off",
        "s3rdmafs b /m -o ro,cache_dir=n": "s3rdmafs b /m -o ro,cache_dir=nvme/",
        "s3rdmafs b /m -o sse=aws:kms:": "s3rdmafs b /m -o sse=aws:kms:dsse",
        "s3rdmafs b /m -o ca_bundle=no": "s3rdmafs b /m -o ca_bundle=notes.pem",
        "s3rdmafs b /m -o mem=": "s3rdmafs b /m -o mem=",
        "s3rdma-gateway --busy-poll --ro": "s3rdma-gateway --busy-poll --root",
        "s3rdma-gateway --root n": "s3rdma-gateway --root nvme/",
        "s3rdma-gateway --tls-key no": "s3rdma-gateway --tls-key notes.pem",
        "s3rdma-gateway --log-level w": "s3rdma-gateway --log-level warning",
    }
    finished = type_in(tmp_path, *(f"{typed}\t" for typed in cases))
    assert dict(zip(cases, map(" ".join, finished))) == cases


def test_our_mounts_are_offered(gateway_bucket, tmp_path, cleanup):
    (tmp_path / "a plain directory").mkdir()
    mounted = Mount(tmp_path / "a mount", gateway_bucket, mem="64M")
    cleanup.callback(mounted.unmount)
    mounted.start()
    commands = "status", "top", "umount"
    assert type_in(tmp_path, *(f"s3rdmafs {command} {tmp_path}/a\t" for command in commands)) == [
        ["s3rdmafs", command, str(mounted.path)] for command in commands]
