#!/usr/bin/env python3
"""Measures the time and memory of mirtool and llc on the same MIR: a tiny file, then whole C programs."""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from toolchain import LLVM, MIRTOOL, ROOT, TARGETS, Build, Failure, stages

SOURCES = [ROOT / "testdata" / "benchmarks" / f"{name}.c" for name in ("script", "codec", "glyphs", "digest")]
TINY = {"riscv64": "PseudoRET", "aarch64": "RET_ReallyLR", "x86_64": "RET 0", "amdgcn": "S_ENDPGM 0"}
ROUNDS, TINY_ROUNDS = 3, 30
CORES = sorted(os.sched_getaffinity(0))
# Lines of -time-passes. mirtool's `greedy` includes the work of llc's helpers.
OUR_GREEDY = r"([\d.]+) s \(.{6}\)  greedy"
THEIR_GREEDY = r"([\d.]+) \(.{6}\)  Greedy Register Allocator"
THEIR_HELPERS = r"([\d.]+) \(.{6}\)  (?:Live Interval Analysis|Slot index numbering|Virtual Register Rewriter)"
Command = tuple[object, ...]


@dataclass(frozen=True)
class Run:
    seconds: float
    mebibytes: int
    report: str

    def total(self, pattern: str) -> float:
        return sum(map(float, re.findall(pattern, self.report)))


def measure(command: Command, cores: int = 1) -> Run:
    os.sched_setaffinity(0, CORES[:cores])
    words = [*map(str, command), "-o", os.devnull]
    start = time.perf_counter()
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        report = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise Failure(f"{' '.join(words)}\n{report}")
    return Run(time.perf_counter() - start, usage.ru_maxrss >> 10, report)


def in_turns(ours: Command, theirs: Command, rounds: int = ROUNDS) -> list[tuple[Run, Run]]:
    """A machine's speed drifts, so only neighbouring runs are compared."""
    return [(measure(ours), measure(theirs)) for _ in range(rounds)]


def commands(build: Build, passes: str, *words: object) -> tuple[Command, Command]:
    span = (f"-start-before={build.stage.first}", f"-stop-after={build.stage.last}")
    mir = build.input()
    return (MIRTOOL, f"-passes={passes}", mir, *words), (LLVM / "llc", "-enable-misched=false", *span, mir, *words)


def whole_process(build: Build) -> str:
    ours, theirs = commands(build, build.stage.passes)
    pairs = in_turns(ours, theirs)
    speed_up = statistics.median(b.seconds / a.seconds for a, b in pairs)
    threads = statistics.median(measure(ours).seconds / measure(ours, cores=2).seconds for _ in range(ROUNDS))
    best, memory = min(a.seconds for a, _ in pairs), "/".join(str(run.mebibytes) for run in pairs[0])
    return f"{best:5.2f} s {speed_up:4.1f}x  {memory:>7} MiB  two threads {threads:.2f}x"


def greedy_alone(build: Build) -> str:
    pairs = in_turns(*commands(build, "greedy", "-time-passes"))
    bare = statistics.median(a.total(OUR_GREEDY) / b.total(THEIR_GREEDY) for a, b in pairs)
    full = statistics.median(a.total(OUR_GREEDY) / (b.total(THEIR_GREEDY) + b.total(THEIR_HELPERS)) for a, b in pairs)
    return f"greedy {bare:.2f} of llc's, {full:.2f} with its helpers"


def tiny(target: str, folder: Path) -> str:
    mir = folder / "tiny.mir"
    blocks = "".join(f"  bb.{number}:\n    successors:\n    {TINY[target]}\n" for number in range(6))
    mir.write_text(f"name: f\nbody: |\n{blocks}")
    words = (f"-mtriple={target}", "-run-pass=none", mir)
    pairs = in_turns((MIRTOOL, *words), (LLVM / "llc", *words), TINY_ROUNDS)
    ours, theirs = (min(run.seconds for run in side) * 1e3 for side in zip(*pairs, strict=True))
    return f"{ours:.1f} ms, llc {theirs:.1f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=SOURCES)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for target in TINY:
            print(f"{target:8} 20 lines", tiny(target, Path(folder)), flush=True)
        for target in arguments.targets:
            for source in arguments.sources:
                whole, greedy = (
                    Build(source, target, stages(target)[name], Path(folder)) for name in ("whole", "greedy")
                )
                print(f"{target:8} {source.stem:8}", whole_process(whole), "", greedy_alone(greedy), flush=True)


if __name__ == "__main__":
    main()
