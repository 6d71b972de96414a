"""Each command has its own --help, and a usage error points to it."""

import re

import pytest

from harness import program, run

COMMANDS = ["umount", "status", "top", "doctor", "warm", "refresh", "sync", "recover", "run"]


def help_of(*arguments):
    result = run(program("s3rdmafs"), *arguments)
    assert result.stderr == ""
    return result.stdout


def flags_in(text):
    return set(re.findall(r"[ \[](-[-a-z]+)", text))


def test_the_overview_lists_the_commands_and_the_options():
    text = help_of("--help")
    assert text == help_of("-h") == help_of("s3://bucket", "/mnt", "--help")
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    assert [line.split()[0] for line in listed.splitlines()] == COMMANDS
    assert '"s3rdmafs COMMAND --help"' in text and "\n  cache_dir=DIR " in text


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_its_own_help(command):
    text = help_of(command, "--help")
    assert text == help_of(command, "-h")
    assert command == "run" or text == help_of(command, "/absent", "--help")
    usage, description, flags, example, *options = text.split("\n\n")
    assert usage.startswith("Usage: ") and set(re.findall(r"s3rdmafs (\S+)", usage)) == {command}
    assert description.endswith(".")
    assert set(re.findall(r"^  (-[-a-z]+)", flags, re.M)) == flags_in(usage) | {"--help"}
    assert example.startswith(f"Example:\n    s3rdmafs {command} ")
    assert bool(options) == (command == "doctor")


def test_unmount_is_another_name_for_umount():
    assert help_of("unmount", "--help") == help_of("umount", "--help")


@pytest.mark.parametrize("arguments, status", [
    ("umount", 1), ("umount --if-munted /absent", 1),
    ("status", 1), ("status --json --prometheus /absent", 1),
    ("top", 2), ("top /absent --samples", 2), ("top --samples 0 /absent", 2),
    ("top --interval inf /absent", 2), ("top --sort size /absent", 2), ("top --sample 1 /m", 2),
    ("doctor", 2), ("doctor s3://b -o colour=red", 2), ("doctor s3://b -o ttl=5x", 2),
    ("warm", 2), ("warm -r /absent", 2),
    ("refresh", 2), ("refresh -r /absent", 2),
    ("sync", 2), ("sync -r /absent", 2),
    ("recover", 2), ("recover /absent --store", 2),
    ("run", 125), ("run --", 125), ("run -x true", 125)])
def test_a_usage_error_points_to_the_help_of_its_command(arguments, status):
    command = arguments.split()[0]
    result = run(program("s3rdmafs"), *arguments.split(), check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert re.fullmatch(rf"s3rdmafs: error: .*(; see|\? See) s3rdmafs {command} --help\n",
                        result.stderr)


def test_other_errors_do_not_point_to_the_help(tmp_path):
    for command in "umount", "status", "top", "warm", "refresh", "sync":
        result = run(program("s3rdmafs"), command, tmp_path, check=False)
        assert result.returncode == 1 and "--help" not in result.stderr
