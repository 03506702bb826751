#!/usr/bin/env python3
"""Holds the compact-unwind encodings of Darwin objects that mirtool has framed against the code's own stores."""

import os
import re
import sys
import tempfile
from pathlib import Path

from toolchain import LLVM, MIRTOOL, ROOT, run

X86_REGISTERS = ("rbx", "r12", "r13", "r14", "r15", "rbp")
ARM_PAIRS = ("x20, x19", "x22, x21", "x24, x23", "x26, x25", "x28, x27")


def arm_fault(encoding: int, code: str) -> str | None:
    """The pairs must lie below the frame record, in order."""
    if encoding >> 24 & 15 != 4:
        return "it is not encoded as a frame"
    stores = re.findall(r"stp\t(x\d+, x\d+), \[sp(?:, #(-?)(\w+))?\]", code)
    places = {pair: 0 if sign else int(offset or "0", 0) for pair, sign, offset in reversed(stores)}
    encoded = [pair for bit, pair in enumerate(ARM_PAIRS) if encoding >> bit & 1]
    wanted = {pair: places["x29, x30"] - 16 * position for position, pair in enumerate(encoded, 1)}
    found = {pair: place for pair, place in places.items() if pair in ARM_PAIRS}
    return None if found == wanted else f"it says {wanted}, and the code has {found}"


def x86_fault(encoding: int, code: str) -> str | None:
    """The encoding lists the saves from the lowest up."""
    pushes = re.findall(r"pushq\t%(\w+)", code.split("call")[0])[::-1]
    mode, size = encoding >> 24 & 15, encoding >> 16 & 255
    if mode == 1:
        listed = [X86_REGISTERS[number - 1] for shift in range(0, 15, 3) if (number := encoding >> shift & 7)]
        is_right = [*listed, "rbp"] == pushes and size == len(listed)
    elif mode in (2, 3):
        unused, listed, rest = list(X86_REGISTERS), [], encoding & 1023
        count = encoding >> 10 & 7
        for position in range(count):
            ways = 1
            for later in range(position + 1, count):
                ways *= 6 - later
            listed.append(unused.pop(rest // ways))
            rest %= ways
        step = re.search(r"subq\t\$(\w+), %rsp", code)
        allocated = int(step[1], 0) if step else 0
        # A large size is read from the instruction after the pushes.
        after_pushes = 3 + sum(2 if name.startswith("r1") else 1 for name in pushes)
        is_right = listed == pushes and size == (allocated // 8 + count + 1 if mode == 2 else after_pushes)
    else:
        return "it needs DWARF"
    return None if is_right else f"{encoding:#x} does not describe the pushes {pushes}"


def main() -> int:
    os.environ.update(MIRTOOL_STRICT="1", MIRTOOL_FLAGS="-verify-machineinstrs -verify-regalloc")
    checked = failed = 0
    builds = ("--target=arm64-apple-macos13", "--target=x86_64-apple-macos13")
    for flags in (*builds, f"{builds[1]} -fomit-frame-pointer"):
        with tempfile.NamedTemporaryFile(suffix=".o") as made:
            source: Path = ROOT / "testdata/platforms/bare.c"
            run(MIRTOOL, "cc", *flags.split(), "-O2", "-mllvm", "-verify-machineinstrs", "-c", source, "-o", made.name)
            entries = run(LLVM / "llvm-objdump", "--unwind-info", made.name)
            listing = run(LLVM / "llvm-objdump", "-d", made.name)
        functions = {
            int(start, 16): code for start, code in re.findall(r"^(\w{16}) <(.*?)(?:\n\n|\Z)", listing, re.M | re.S)
        }
        for start, encoding in re.findall(r"start: +(0x\w+).*?compact encoding: +(0x\w+)", entries, re.S):
            code = functions[int(start, 16)]
            if re.search(r"\t(bl|callq)\t", code):
                fault = (arm_fault if "arm64" in flags else x86_fault)(int(encoding, 16), code)
                checked += 1
                if fault:
                    failed += 1
                    print("FAIL", flags, code.split(">")[0], fault)
    print(f"{checked - failed} passed, {failed} failed")
    return 1 if failed or not checked else 0


if __name__ == "__main__":
    sys.exit(main())
