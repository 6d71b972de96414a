"""The benchmark's figures as Markdown and as JSON."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from statistics import median

from contenders import RIVALS
from measure import Cell
from targets import Verdict
from trial import Sample
from workloads import Workload


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3}f}"


def table(header: Sequence[str], alignment: str, rows: Iterable[Sequence[str]]) -> str:
    rule = ["---:" if side == "r" else "---" for side in alignment]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def target_row(verdict: Verdict) -> list[str]:
    target, ours, reference = verdict.target, verdict.ours, verdict.reference
    unit = {"value": ours.workload.unit, "cost": f"the daemon's CPU, {ours.workload.cost_unit}",
            "requests": "requests a file"}[target.field]
    comparison = ["", "", ""] if not reference else [
        reference.workload.title if target.baseline else reference.contender.name,
        number(target.figure(reference)), f"{verdict.result:.2f}"]
    judgement = ["", ""] if verdict.met is None else [
        f"{'≤' if target.lower_is_better else '≥'} {target.limit:g}",
        "yes" if verdict.met else "not needed" if verdict.excused else "**no**"]
    return [f"{ours.workload.title}, {unit}", number(target.figure(ours)), *comparison, *judgement]


def target_tables(verdicts: Sequence[Verdict]) -> Iterator[str]:
    for heading, group in itertools.groupby(verdicts, lambda verdict: verdict.heading):
        yield f"## {heading}"
        yield table(["Work", "s3rdmafs", "Compared with", "Its figure", "Ratio", "Target", "Met"],
                    "lrlrrrl", map(target_row, group))


def median_of(values: Iterable[float | None]) -> str:
    known = [value for value in values if value is not None]
    return number(median(known)) if known else ""


def side_by_side(title: str, cells: Sequence[Cell], figure: Callable[[Sample], float | None],
                 unit: Callable[[Workload], str]) -> Iterator[str]:
    """One figure of every workload, with a column for each of our two transports and each rival."""
    texts = {(cell.workload, cell.contender): text for cell in cells
             if cell.contender.key in ("rdma", "http", *RIVALS)
             and (text := median_of(map(figure, cell.samples)))}
    rows = dict.fromkeys(workload for workload, _ in texts)
    columns = dict.fromkeys(contender for _, contender in texts)
    if len(columns) > 1:
        yield f"## {title}"
        yield table(["Work", *(contender.name for contender in columns)], "l" + "r" * len(columns),
                    ([f"{workload.title}, {unit(workload)}",
                      *(texts.get((workload, contender), "") for contender in columns)]
                     for workload in rows))


def overview(cells: Sequence[Cell]) -> Iterator[str]:
    yield from side_by_side("Side by side", cells, lambda each: each.value,
                            lambda workload: workload.unit)
    yield from side_by_side("The daemons' CPU time", cells, lambda each: each.cost,
                            lambda workload: workload.cost_unit)


def figure_row(cell: Cell) -> list[str]:
    if cell.failure:
        return [cell.contender.name, "failed", "", "", "", "", "", ""]
    values, *others = zip(*((each.value, each.seconds, each.cpu_seconds, each.store_cpu_seconds,
                             each.peak_mib, each.requests) for each in cell.samples))
    return [cell.contender.name, median_of(values),
            f"{number(min(values))} to {number(max(values))}", *map(median_of, others)]


def figure_tables(cells: Sequence[Cell]) -> Iterator[str]:
    for workload, group in itertools.groupby(cells, lambda cell: cell.workload):
        yield f"## {workload.title}"
        yield table(["Contender", workload.unit, "Range", "Timed, s", "Daemon's CPU, s",
                     "Store's CPU, s", "Peak, MiB", "Requests a file"], "lrrrrrrr",
                    map(figure_row, group))


def cost_row(cell: Cell) -> list[str]:
    def per_gib(seconds: Callable[[Sample], float | None]) -> str:
        return median_of(None if (spent := seconds(each)) is None else spent / each.gibibytes
                         for each in cell.samples)

    return [cell.workload.title, "`ucx` through the gateway" if cell.contender.through_gateway
            else "plain HTTP", median_of(each.value for each in cell.samples),
            per_gib(lambda each: each.cpu_seconds), per_gib(lambda each: each.gateway_cpu_seconds),
            per_gib(lambda each: each.store_cpu_seconds)]


def gateway_table(cells: Sequence[Cell]) -> Iterator[str]:
    """Compare the speed and CPU time of reaching MinIO directly and through a gateway."""
    relayed = [cell.workload for cell in cells if cell.contender.through_gateway and cell.samples]
    pairs = [cell for cell in cells if cell.workload in relayed and cell.samples and
             cell.contender.key in ("http", "upstream")]
    if pairs:
        yield "## Through a gateway to MinIO"
        yield table(["Work", "Way", "MiB/s", "Mount's CPU, s/GiB", "Gateway's", "Store's"],
                    "llrrrr", map(cost_row, pairs))


def markdown(notes: Sequence[str], cells: Sequence[Cell], verdicts: Sequence[Verdict]) -> str:
    failures = [f"Failed: {cell}: {cell.failure.splitlines()[0]}" for cell in cells if cell.failure]
    return "\n\n".join([*notes, *failures, *target_tables(verdicts), *overview(cells),
                        *gateway_table(cells), *figure_tables(cells)]) + "\n"


def raw(notes: Sequence[str], cells: Sequence[Cell]) -> str:
    return json.dumps({"notes": notes, "cells": [
        {"workload": cell.workload.key, "contender": cell.contender.key, "unit": cell.workload.unit,
         "samples": [asdict(sample) for sample in cell.samples], "failure": cell.failure}
        for cell in cells]}, indent=1) + "\n"
