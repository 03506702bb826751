#!/usr/bin/env python3
"""Builds programs with mirtool's allocation and frames and with llc's, and compares what they execute under QEMU."""

import argparse
import math
import os
import shlex
import statistics
import subprocess
import sys
import time
from bisect import bisect_right
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from toolchain import LLVM, MIRTOOL, ROOT, TARGETS, Build, Failure, Stage, run, stages

SOURCES = sorted((ROOT / "testdata" / "benchmarks").glob("*.c*"))
CACHE = ROOT / "target" / "quality"
PLUGIN = CACHE / "profile.so"
# Single runs vary by a fifth; so many pairs give an interval of about 1%.
NATIVE_RUNS = 800


@dataclass(frozen=True)
class Profile:
    output: str
    instructions: Counter[str]
    accesses: Counter[str]
    size: int

    def figures(self) -> tuple[int, int, int]:
        return self.instructions.total(), self.accesses.total(), self.size


def profile(program: Path, target: str) -> Profile:
    """Runs `program` unless it is unchanged, and charges each block to the function that it starts in."""
    blocks, output = program.with_suffix(".blocks"), program.with_suffix(".out")
    if not blocks.exists() or blocks.stat().st_mtime < program.stat().st_mtime:
        # The same name and environment for every build, since both move the stack.
        command = [f"/usr/bin/qemu-{target}", "-0", "program", "-plugin", str(PLUGIN), str(program)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env={}, check=False)
        output.write_text(f"{done.stdout}exit {done.returncode}\n")
        blocks.write_text(done.stderr)
    symbols = [line.split() for line in run(LLVM / "llvm-nm", "-n", "--defined-only", program).splitlines()]
    functions = [(int(start, 16), name) for start, kind, name, *_ in symbols if kind in "tTwW" and name[0] not in "$."]
    instructions: Counter[str] = Counter()
    accesses: Counter[str] = Counter()
    for _, address, length, runs, touched in (line.split() for line in blocks.read_text().splitlines()):
        name = functions[bisect_right(functions, int(address, 16), key=lambda function: function[0]) - 1][1]
        instructions[name] += int(length) * int(runs)
        accesses[name] += int(touched)
    sections = [line.split() for line in run(LLVM / "llvm-size", "-A", program.with_suffix(".o")).splitlines()]
    size = sum(int(fields[1]) for fields in sections if fields and fields[0].startswith(".text"))
    return Profile(output.read_text(), instructions, accesses, size)


def build_both(source: Path, target: str, flags: list[str]) -> tuple[Path, Path]:
    """mirtool's program and llc's ordinary one, which is kept."""
    folder = CACHE / f"{source.stem}-{target}-late"
    late = Stage("greedy,postra-sink,shrink-wrap,pei", stages(target)["greedy"].first, "prologepilog")
    build = Build(source, target, late, folder)
    theirs = folder / "in.exe"
    if not theirs.exists() or theirs.stat().st_mtime < source.stat().st_mtime:
        folder.mkdir(parents=True, exist_ok=True)
        build.input()
        build.link(folder / "in.ll")
    run(MIRTOOL, f"-passes={build.stage.passes}", *flags, folder / "in.mir", "-o", folder / "out.mir")
    return build.link(folder / "out.mir", f"-start-after={build.stage.last}"), theirs


def native_ratios(programs: tuple[Path, Path]) -> list[float]:
    """The geometric mean of the ratios of paired runs, and its 95% interval."""

    def seconds(program: Path) -> float:
        start = time.perf_counter()
        run(program)
        return time.perf_counter() - start

    logs = []
    for turn in range(NATIVE_RUNS):
        times = {program: seconds(program) for program in (programs if turn % 2 else reversed(programs))}
        logs.append(math.log(times[programs[0]] / times[programs[1]]))
    mean, margin = statistics.mean(logs), 2 * statistics.stdev(logs) / math.sqrt(len(logs))
    return [math.exp(log) for log in (mean, mean - margin, mean + margin)]


def print_functions(ours: Profile, theirs: Profile, count: int) -> None:
    gaps = {name: ours.instructions[name] - theirs.instructions[name] for name in ours.instructions}
    for name in sorted(gaps, key=lambda name: -abs(gaps[name]))[:count]:
        share = 100 * theirs.instructions[name] / theirs.instructions.total()
        more = 100 * gaps[name] / theirs.instructions.total()
        more_accesses = 100 * (ours.accesses[name] - theirs.accesses[name]) / theirs.accesses.total()
        print(f"    {more:+6.2f}% {more_accesses:+6.2f}%  {name} ({share:.1f}% of llc's instructions)")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=SOURCES, help="default: testdata/benchmarks")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--flags", type=shlex.split, default=[], help="more options for mirtool")
    parser.add_argument("--functions", type=int, default=0, metavar="N", help="list the N functions that differ most")
    parser.add_argument("--native", action="store_true", help="also time the x86-64 programs on this machine")
    return parser.parse_args()


def compare(target: str, arguments: argparse.Namespace) -> None:
    def measure(source: Path) -> tuple[tuple[Path, Path], Profile, Profile]:
        programs = build_both(source, target, arguments.flags)
        return programs, profile(programs[0], target), profile(programs[1], target)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(measure, arguments.sources))
    rows = []
    for source, (programs, ours, theirs) in zip(arguments.sources, results, strict=True):
        if ours.output != theirs.output:
            raise Failure(f"{programs[0]} prints\n{ours.output}and llc's build prints\n{theirs.output}")
        row = [a / b for a, b in zip(ours.figures(), theirs.figures(), strict=True)]
        rows.append([*row, *native_ratios(programs)] if arguments.native and target == "x86_64" else row)
        print(f"{target:8} {source.stem:12}", *(f"{ratio:8.4f}" for ratio in rows[-1]), flush=True)
        print_functions(ours, theirs, arguments.functions)
    means = (statistics.geometric_mean(column) for column in zip(*rows, strict=True))
    print(f"{target:8} {'MEAN':12}", *(f"{mean:8.4f}" for mean in means), flush=True)


def main() -> int:
    arguments = parse_arguments()
    CACHE.mkdir(parents=True, exist_ok=True)
    run(LLVM / "clang", "-O2", "-shared", "-fPIC", ROOT / "scripts" / "profile.c", "-o", PLUGIN)
    print("mirtool/llc: instructions, memory accesses, code size" + ", time and its interval" * arguments.native)
    try:
        for target in arguments.targets:
            compare(target, arguments)
    except Failure as failure:
        print(failure, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
