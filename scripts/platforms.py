#!/usr/bin/env python3
"""Builds programs with `mirtool cc` for each platform, proves them, runs them, and compares with clang's own build."""

import argparse
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from toolchain import LLVM, MIRTOOL, ROOT, Failure, check_all, run

VARIANTS = ("-O2 -g", "-Os -fno-omit-frame-pointer -fstack-protector-all", "-O2 -fstack-clash-protection")
STATIC = "-static -fuse-ld=lld"
BARE = f"--target=riscv32-linux-gnu -ffreestanding -nostdlib {STATIC}"
WINDOWS = "--target=x86_64-w64-mingw32 -fuse-ld=lld"
SHADOW_STACK = "-Xclang -fsanitize=shadow-call-stack -mno-relax"
SPECIAL = ("platforms/conventions.c",)
USUAL = ("programs/abi.c", "programs/frame-shapes.c", "programs/kernels.c", *SPECIAL)


@dataclass(frozen=True)
class Platform:
    name: str
    flags: str
    sources: tuple[str, ...]
    # Each command runs the program once.
    runners: tuple[str, ...]
    variants: tuple[str, ...] = VARIANTS


PLATFORMS = (
    Platform(
        "sve",
        f"--target=aarch64-linux-gnu -march=armv9-a {STATIC}",
        ("platforms/scalable.c",),
        tuple(f"qemu-aarch64 -cpu max,sve-default-vector-length={size}" for size in (16, 64, 256)),
    ),
    Platform(
        "rvv",
        f"--target=riscv64-linux-gnu -march=rv64gcv {STATIC}",
        ("platforms/scalable.c",),
        tuple(f"qemu-riscv64 -cpu rv64,v=true,vlen={bits},vext_spec=v1.0" for bits in (128, 1024)),
    ),
    Platform("i386", f"--target=i686-linux-gnu -fno-pic {STATIC}", USUAL, ("qemu-i386",)),
    Platform("i386-sse", f"--target=i686-linux-gnu -msse2 -mfpmath=sse -fPIC {STATIC}", USUAL, ("qemu-i386",)),
    Platform("x86-64", f"--target=x86_64-linux-gnu {STATIC}", SPECIAL, ("qemu-x86_64",)),
    Platform("aarch64", f"--target=aarch64-linux-gnu {STATIC}", SPECIAL, ("qemu-aarch64",)),
    Platform("windows", WINDOWS, USUAL[2:], ("wine",), ("-O2 -g", "-Os -fno-omit-frame-pointer")),
    Platform("rv32-zcmp", f"{BARE} -march=rv32imac_zcmp -mabi=ilp32", ("platforms/bare.c",), ()),
    Platform("rv32-save-restore", f"{BARE} -march=rv32imafdc -msave-restore", ("platforms/bare.c",), ("qemu-riscv32",)),
    Platform("rv32-shadow-stack", f"{BARE} {SHADOW_STACK}", ("platforms/bare.c",), ("qemu-riscv32",)),
    Platform("rv64-save-restore", f"--target=riscv64-linux-gnu -msave-restore {STATIC}", USUAL, ("qemu-riscv64",)),
)


def check(platform: Platform, source: Path, variant: str) -> str | None:
    """Returns what went wrong, if anything did."""
    flags = [
        *platform.flags.split(),
        *variant.split(),
        "-w",
        source,
        *([] if "-nostdlib" in platform.flags else ["-lm"]),
    ]
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder) / "ours.exe", Path(folder) / "theirs.exe"
        try:
            run(MIRTOOL, "cc", *flags, "-mllvm", "-verify-machineinstrs", "-o", ours)
            # llc's probe loop loses variadic arguments.
            run(LLVM / "clang", *flags, "-fno-stack-clash-protection", "-o", theirs)
            for runner in platform.runners:
                expected, actual = (run(*runner.split(), program, timeout=120) for program in (theirs, ours))
                if actual != expected:
                    return f"under {runner}, expected:\n{expected}got:\n{actual}"
        except Failure as failure:
            return str(failure)
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="default: each platform's own programs")
    parser.add_argument("--platforms", nargs="+", choices=[platform.name for platform in PLATFORMS])
    arguments = parser.parse_args()
    os.environ.update(WINEDEBUG="-all", MIRTOOL_STRICT="1", MIRTOOL_FLAGS="-verify-machineinstrs -verify-regalloc")
    cases = []
    for platform in PLATFORMS:
        if not arguments.platforms or platform.name in arguments.platforms:
            sources = arguments.sources or [ROOT / "testdata" / source for source in platform.sources]
            cases += [(platform, source, variant) for source in sources for variant in platform.variants]
    return check_all(cases, lambda case: check(*case), lambda case: (case[0].name, case[1].name, case[2]))


if __name__ == "__main__":
    sys.exit(main())
