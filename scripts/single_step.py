#!/usr/bin/env python3
"""Builds C programs through mirtool, steps through them under QEMU, and has libgcc unwind from every instruction."""

import argparse
import sys
import tempfile
from itertools import product
from pathlib import Path

from toolchain import LLVM, MIRTOOL, ROOT, TARGETS, Build, Failure, check_all, run, stages

HARNESS = Path(__file__).with_name("single_step.c")
SOURCES = [ROOT / "testdata" / "programs" / "frame-shapes.c"]
VARIANTS = ("", "-fomit-frame-pointer", "-Os -fstack-clash-protection", "-Oz", "-O3 -fno-omit-frame-pointer")


def check(source: Path, target: str, cflags: str, steps: int) -> str | None:
    """Returns what went wrong, if anything did. The files of such a case are kept."""
    with tempfile.TemporaryDirectory() as folder:
        build = Build(source, target, stages(target)["whole"], Path(folder), tuple(cflags.split()))
        code, objects, program = (build.folder / name for name in ("out.mir", "out.o", "stepped"))
        try:
            run(MIRTOOL, f"-passes={build.stage.passes}", build.input(), "-o", code)
            build.llc(f"-start-after={build.stage.last}", code, "-filetype=obj", "-o", objects)
            run(LLVM / "llvm-objcopy", "--rename-section=.text=stepped", objects)
            build.clang("-O2", "-fuse-ld=lld", "-static", "-Wl,--wrap=main", HARNESS, objects, "-lm", "-o", program)
            run(f"qemu-{target}", program, steps)
        except Failure as failure:
            return f"{failure}\nits files are in {build.folder.rename(f'{folder}-failed')}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=SOURCES)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--cflags", action="append", help="flags for one build; default: five usual sets")
    parser.add_argument("--steps", type=int, default=50_000, help="stop each program after this many instructions")
    arguments = parser.parse_args()
    cases = list(product(arguments.sources, arguments.targets, arguments.cflags or VARIANTS))
    return check_all(
        cases, lambda case: check(case[0], case[1], case[2], arguments.steps), lambda case: (case[0].name, *case[1:])
    )


if __name__ == "__main__":
    sys.exit(main())
