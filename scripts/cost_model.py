#!/usr/bin/env python3
"""Measures how well the cost model predicts what a change of allocation does to the executed counts.

Each program is built with mirtool's defaults and in several other ways. For every function that runs, the model's
change of cost, times the function's calls, is held against the change in its instructions plus memory accesses."""

import argparse
import json
import statistics
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from quality import CACHE, PLUGIN, SOURCES, profile
from toolchain import LLVM, MIRTOOL, ROOT, TARGETS, Build, run, stages

VARIANTS = ("llc", "-regalloc-csr-first-time-cost=0", "-stress-regalloc=10")
# A function is left out if it changes by less than this share of what it executes, or by less than this many.
LEAST_SHARE, LEAST_COUNT = 0.01, 100


@dataclass(frozen=True)
class Measured:
    cost: dict[str, float]
    executed: Counter[str]
    calls: dict[str, int]


def calls_in(program: Path) -> dict[str, int]:
    """How often the first block of each function ran."""
    runs: Counter[int] = Counter()
    for _, address, _, count, _ in map(str.split, program.with_suffix(".blocks").read_text().splitlines()):
        runs[int(address, 16)] += int(count)
    symbols = map(str.split, run(LLVM / "llvm-nm", "--defined-only", program).splitlines())
    return {name: runs[int(address, 16)] for address, kind, name, *_ in symbols if kind in "tT"}


def measure(build: Build, variant: str) -> Measured:
    code = build.folder / "variant.mir"
    if variant == "llc":
        build.llc("-enable-misched=false", "-stop-after=prologepilog", build.folder / "in.ll", "-o", code)
        code.write_text(run(MIRTOOL, "-passes=none", code))  # llc cannot read all that it prints
    else:
        run(MIRTOOL, f"-passes={build.stage.passes}", *variant.split(), build.folder / "in.mir", "-o", code)
    functions = json.loads(run(MIRTOOL, "stats", code, "--format=json"))["functions"]
    program = build.link(code, "-start-after=prologepilog")
    counts = profile(program, build.target)
    cost = {function["name"]: function["cost"] for function in functions}
    return Measured(cost, counts.instructions + counts.accesses, calls_in(program))


def changes(old: Measured, new: Measured) -> list[tuple[float, float]]:
    """The predicted and the executed change of each function that changed."""
    pairs = []
    for name, cost in old.cost.items():
        executed = new.executed[name] - old.executed[name]
        if old.calls.get(name) and abs(executed) >= max(LEAST_SHARE * old.executed[name], LEAST_COUNT):
            pairs.append(((new.cost[name] - cost) * old.calls[name], float(executed)))
    return pairs


def ranks(values: list[float]) -> list[int]:
    return [sum(other < value for other in values) for value in values]


def report(label: str, pairs: list[tuple[float, float]]) -> None:
    if len(pairs) < 3:
        print(f"{label:44} {len(pairs):9}")
        return
    agreeing = [predicted / executed for predicted, executed in pairs if predicted * executed > 0]
    correlation = statistics.correlation(ranks([pair[0] for pair in pairs]), ranks([pair[1] for pair in pairs]))
    close = sum(0.5 <= ratio <= 2 for ratio in agreeing)
    print(f"{label:44} {len(pairs):9} {len(agreeing) / len(pairs):10.0%} {close / len(pairs):9.0%} {correlation:12.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=SOURCES, help="default: testdata/benchmarks")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    arguments = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    run(LLVM / "clang", "-O2", "-shared", "-fPIC", ROOT / "scripts" / "profile.c", "-o", PLUGIN)
    print(f"{'Against the defaults':44} functions  same sign  within 2x  rank correlation")
    for target in arguments.targets:
        pairs: dict[str, list[tuple[float, float]]] = {variant: [] for variant in VARIANTS}
        for source in arguments.sources:
            build = Build(source, target, stages(target)["whole"], CACHE / f"model-{source.stem}-{target}")
            build.folder.mkdir(exist_ok=True)
            build.input()
            usual = measure(build, "")
            for variant in VARIANTS:
                pairs[variant] += changes(usual, measure(build, variant))
        for variant in VARIANTS:
            report(f"{target} {variant}", pairs[variant])


if __name__ == "__main__":
    main()
