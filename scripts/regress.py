#!/usr/bin/env python3
"""Builds C programs through llc, mirtool and llc again, and compares what they print with llc's own build."""

import argparse
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

from toolchain import MIRTOOL, PROGRAMS, TARGETS, Build, Failure, check_all, run, stages

PROBES = "-fstack-clash-protection"
VARIANTS = ("-g", "-O3 -fPIC", "-Os -fno-omit-frame-pointer -fstack-protector-all", "-Oz", PROBES)


def reference(build: Build) -> str:
    """What llc's own build prints. It is made without probes, since llc's probe loop loses variadic arguments."""
    cflags = tuple(flag for flag in build.cflags if flag != PROBES)
    if cflags != build.cflags:
        build = replace(build, cflags=cflags)
        build.input()
    return build.execute(build.folder / "in.ll")


def check(source: Path, target: str, stage: str, cflags: str) -> str | None:
    """Returns what went wrong, if anything did."""
    with tempfile.TemporaryDirectory() as folder:
        build = Build(source, target, stages(target)[stage], Path(folder), tuple(cflags.split()))
        try:
            before, after = build.input(), build.folder / "out.mir"
            run(
                MIRTOOL,
                f"-passes={build.stage.passes}",
                "-verify-machineinstrs",
                "-verify-regalloc",
                before,
                "-o",
                after,
            )
            expected = reference(build)
            actual = build.execute(after, "-verify-machineinstrs", f"-start-after={build.stage.last}")
        except Failure as failure:
            return str(failure)
    return None if actual == expected else f"expected:\n{expected}got:\n{actual}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=PROGRAMS, help="default: testdata/programs")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    arguments = parser.parse_args()
    builds = [(stage, "") for stage in stages(TARGETS[0])] + [("whole", cflags) for cflags in VARIANTS]
    cases = [
        (source, target, *build) for source, target, build in product(arguments.sources, arguments.targets, builds)
    ]
    return check_all(cases, lambda case: check(*case), lambda case: (case[0].name, *case[1:]))


if __name__ == "__main__":
    sys.exit(main())
