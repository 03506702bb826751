#!/usr/bin/env python3
"""Times mirtool and llc on one core, on Duktape (Debian: duktape-dev) and on a tiny file."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from toolchain import LLVM, MIRTOOL, TARGETS, Build, run, stages

DUKTAPE = Path("/usr/share/duktape/duktape.c")
TINY = {"riscv64": "PseudoRET", "aarch64": "RET_ReallyLR", "x86_64": "RET 0", "amdgcn": "S_ENDPGM 0"}


def seconds(*words: object, repeats: int) -> float:
    """The best of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run(*words)
        times.append(time.perf_counter() - start)
    return min(times)


def large(source: Path, target: str, folder: Path) -> None:
    stage = stages(target)["whole"]
    mir = Build(source, target, stage, folder).input()
    passes, nowhere = f"-passes={stage.passes}", ("-o", os.devnull)
    reading = seconds(MIRTOOL, "-passes=none", mir, *nowhere, repeats=5)
    ours = seconds(MIRTOOL, passes, mir, *nowhere, repeats=5)
    span = (f"-start-before={stage.first}", f"-stop-after={stage.last}")
    theirs = seconds(LLVM / "llc", "-O2", "-enable-misched=false", *span, mir, *nowhere, repeats=1)
    megabytes = mir.stat().st_size / 1e6
    print(f"{target:8} {megabytes:5.1f} MB  read and print {megabytes / reading:4.0f} MB/s", end="  ")
    print(f"all passes {ours:.2f} s  llc {theirs:.2f} s  {theirs / ours:.1f}x", flush=True)


def tiny(target: str, folder: Path) -> None:
    mir = folder / "tiny.mir"
    blocks = "".join(f"  bb.{number}:\n    successors:\n    {TINY[target]}\n" for number in range(6))
    mir.write_text(f"name: f\nbody: |\n{blocks}")
    words = (f"-mtriple={target}", "-run-pass=none", mir, "-o", os.devnull)
    ours, theirs = (seconds(tool, *words, repeats=30) * 1e3 for tool in (MIRTOOL, LLVM / "llc"))
    print(f"{target:8} 20 lines  {ours:.1f} ms  llc {theirs:.1f} ms  {theirs / ours:.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, default=DUKTAPE)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        for target in TINY:
            tiny(target, Path(folder))
        for target in arguments.targets:
            large(arguments.source, target, Path(folder))


if __name__ == "__main__":
    main()
