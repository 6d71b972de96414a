"""What the programs' --help names."""

import re
from collections import namedtuple

from harness import program, run

Terms = namedtuple("Terms", "commands flags options")


def defined_by_help(name):
    """What a program's --help names. An option that takes a value ends in "="."""
    text = run(program(name, release=True), "--help").stdout
    usage = text.partition("\n\n")[0]
    options = text.split("Options for -o:")[-1]
    flags = re.findall(r"[ \[](-[-a-z]+)", usage) + re.findall(r"^  (-[-a-z]+)", text, re.M)
    return Terms(set(re.findall(rf" {name} ([a-z]+) ", usage)), set(flags),
                 set(re.findall(r"^  ([a-z]\w*=?)", options, re.M)))
