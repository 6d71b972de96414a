"""The source keeps to the rules of structure in CONTRIBUTING.md."""

import ctypes
import graphlib
import json
import re
from collections import defaultdict

import pytest

from harness import REPO, run
from harness.environment import build_directory

LAYERS = "base", "transport", "cache", "fs", "gateway", "client"
LIBC = ctypes.CDLL("libc.so.6")


@pytest.fixture(scope="module")
def calls():
    """For each source file of the product, the files whose symbols it uses."""
    build, defined_in, used_by = build_directory(release=False), {}, defaultdict(list)
    sources = {str(build / entry["output"]): (build / entry["file"]).resolve().relative_to(REPO)
               for entry in json.loads((build / "compile_commands.json").read_text())}
    objects = [path for path, source in sources.items() if source.parts[0] in LAYERS]
    symbols = run("nm", "--extern-only", "--print-file-name", "--portability", *objects).stdout
    for path, symbol, kind in re.findall(r"^(.*): (\S+) (\w)", symbols, re.M):
        if kind == "U":
            used_by[sources[path]].append(symbol)
        elif not hasattr(LIBC, symbol):  # whoever calls an interposed function means libc's
            defined_in[symbol] = sources[path]
    return {source: {defined_in[symbol] for symbol in symbols if symbol in defined_in}
            for source, symbols in used_by.items()}


@pytest.mark.parametrize("unit", [lambda path: path, lambda path: path.parent],
                         ids=["file", "folder"])
def test_nothing_calls_back_into_what_uses_it(calls, unit):
    graph = defaultdict(set)
    for caller, callees in calls.items():
        graph[unit(caller)] |= {unit(callee) for callee in callees} - {unit(caller)}
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, which names the cycle


def test_no_type_name_is_defined_twice():
    files = defaultdict(list)
    for folder in *LAYERS, "include", "tests":
        for path in (REPO / folder).rglob("*.[ch]"):
            for name in re.findall(r"\b(?:struct|enum|union) (\w+) \{", path.read_text()):
                files[name].append(path.name)
    assert files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
