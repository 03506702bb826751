"""Building a C program with mirtool in the middle of llc's pipeline, and running it under QEMU."""

import os
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parent.parent
LLVM = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"))
MIRTOOL = Path(os.environ.get("MIRTOOL", ROOT / "target" / "release" / "mirtool"))
TARGETS = ("riscv64", "aarch64", "x86_64")
PROGRAMS = sorted((ROOT / "testdata" / "programs").glob("*.c"))

Case = TypeVar("Case")


class Failure(Exception):
    """A command failed; the message holds it and what it said."""


@dataclass(frozen=True)
class Stage:
    """The stretch of llc's pipeline that some of mirtool's passes replace."""

    passes: str
    first: str
    last: str


def stages(target: str) -> dict[str, Stage]:
    # Where llc allocates twice, the ordinary registers are the second run's.
    greedy = "greedy" if target == "aarch64" else "greedy,1"
    rewriter = "virtregrewriter,1" if target == "riscv64" else "virtregrewriter"
    return {
        "sink": Stage("sink", "machine-sink", "machine-sink"),
        "greedy": Stage("greedy,cleanup", greedy, rewriter),
        "frame": Stage("postra-sink,shrink-wrap,pei", "postra-machine-sink", "prologepilog"),
        "whole": Stage("sink,greedy,postra-sink,shrink-wrap,pei", "livevars", "prologepilog"),
    }


def run(*words: object, timeout: float = 300) -> str:
    command = [str(word) for word in words]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        raise Failure(f"timed out: {' '.join(command)}") from None
    if done.returncode:
        raise Failure(f"exit {done.returncode}: {' '.join(command)}\n{done.stderr}{done.stdout}"[:3000])
    return done.stdout


def check_all(cases: Sequence[Case], check: Callable[[Case], str | None], name: Callable[[Case], Sequence[str]]) -> int:
    """Checks the cases in parallel, prints each complaint under its case's name, and returns an exit status."""
    failed = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for case, complaint in zip(cases, pool.map(check, cases), strict=True):
            if complaint:
                failed += 1
                print("FAIL", *name(case), f"\n{complaint}", flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed else 0


@dataclass(frozen=True)
class Build:
    source: Path
    target: str
    stage: Stage
    folder: Path
    cflags: tuple[str, ...] = ()

    def llc(self, *words: object) -> None:
        features = ["-mattr=+m,+a,+f,+d,+c"] if self.target == "riscv64" else []
        position_independent = ["-relocation-model=pic"] if "-fPIC" in self.cflags else []
        # llc unbalances the stack if it builds a frame with pushed arguments from text.
        no_pushes = [] if self.stage.last == "prologepilog" else ["-no-x86-call-frame-opt"]
        # The outliner of -Oz can crash on code that was read from text.
        run(LLVM / "llc", "-O2", "-enable-machine-outliner=never", *features, *position_independent, *no_pushes, *words)

    def clang(self, *words: object) -> None:
        run(LLVM / "clang", f"--target={self.target}-linux-gnu", *words)

    def input(self) -> Path:
        """Compiles up to the start of the stage."""
        ir, mir = self.folder / "in.ll", self.folder / "in.mir"
        # llc cannot resume code that catches exceptions.
        flags = ("-O2", "-w", "-fno-pic", "-fno-exceptions", "-idirafter/usr/include", *self.cflags)
        # RapidJSON 1.1 has a member function that is ill-formed, and never used.
        lenient = ["-fdelayed-template-parsing"] if self.source.suffix == ".cpp" else []
        self.clang(*flags, *lenient, "-S", "-emit-llvm", self.source, "-o", ir)
        unsunk = ["-disable-machine-sink"] if self.stage.first == "livevars" else []
        self.llc(*unsunk, f"-stop-before={self.stage.first}", ir, "-o", mir)
        return mir

    def link(self, code: Path, *llc_words: object) -> Path:
        """Finishes `code` with llc, and returns the program."""
        objects, program = code.with_suffix(".o"), code.with_suffix(".exe")
        self.llc(*llc_words, code, "-filetype=obj", "-o", objects)
        self.clang("-fuse-ld=lld", "-static", objects, "-lm", "-o", program)
        return program

    def execute(self, code: Path, *llc_words: object, timeout: float = 60) -> str:
        """Returns what the program prints."""
        return run(f"qemu-{self.target}", self.link(code, *llc_words), timeout=timeout)
