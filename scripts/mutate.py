#!/usr/bin/env python3
"""Tests the checker: damages mirtool's RISC-V output in seeded ways, and runs each mutant that
`mirtool check` proves. A proved mutant that prints something else is a hole in the checker."""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from toolchain import MIRTOOL, PROGRAMS, Build, Failure, run, stages

REGISTER = re.compile(r"(?<=renamable \$x)\d+\b")


def other_register(line: str, _function: str, chance: random.Random) -> str:
    chosen = chance.choice(list(REGISTER.finditer(line)))
    number = chance.choice([number for number in range(5, 32) if str(number) != chosen[0]])
    return f"{line[: chosen.start()]}{number}{line[chosen.end() :]}"


def other_slot(line: str, function: str, chance: random.Random) -> str:
    slots = re.findall(r"id: (\d+), name: '', type: spill-slot", function)
    return re.sub(r"%stack\.\d+", f"%stack.{chance.choice(slots)}", line)


def dropped(_line: str, _function: str, _chance: random.Random) -> str:
    return ""


# Kind: the stage whose output it damages, the lines that it applies to, and the damage.
KINDS: dict[str, tuple[str, str, Callable[[str, str, random.Random], str]]] = {
    "dropped spill": ("greedy", r" F?SD .*%stack\.\d+, 0 :: \(store \(s64\) into %stack", dropped),
    "dropped reload": ("greedy", r" F?LD %stack\.\d+, 0 :: \(load \(s64\) from %stack", dropped),
    "changed register": ("greedy", REGISTER.pattern, other_register),
    "changed slot": ("greedy", r"%stack\.\d+, 0 :: \(\w+ \(s64\) \w+ %stack", other_slot),
    "missing restore": ("frame", r"frame-destroy F?LD ", dropped),
}


class Subject:
    """One program at one stage, with its correct output."""

    def __init__(self, source: Path, stage: str, folder: Path) -> None:
        folder.mkdir()
        self.build = Build(source, "riscv64", stages("riscv64")[stage], folder)
        self.before = self.build.input()
        self.after = run(MIRTOOL, f"-passes={self.build.stage.passes}", "-stress-regalloc=8", self.before)
        self.expected = self.build.execute(folder / "in.ll")

    def mutant(self, kind: str, chance: random.Random) -> str:
        _, pattern, damage = KINDS[kind]
        line = chance.choice(list(re.finditer(rf"^.*{pattern}.*$", self.after, re.MULTILINE)))
        function = self.after[self.after.rfind("\nname:", 0, line.start()) : line.start()]
        return self.after[: line.start()] + damage(line[0], function, chance) + self.after[line.end() :]

    def behaves(self, mutant: Path) -> bool:
        try:
            return self.build.execute(mutant, f"-start-after={self.build.stage.last}", timeout=5) == self.expected
        except Failure:
            return False


def judge(subjects: dict[str, list[Subject]], seed: int) -> tuple[str, str]:
    chance = random.Random(seed)
    kind = chance.choice(list(KINDS))
    subject = chance.choice(subjects[KINDS[kind][0]])
    mutant = subject.build.folder / f"mutant{seed}.mir"
    mutant.write_text(subject.mutant(kind, chance))
    status = subprocess.run([MIRTOOL, "check", subject.before, mutant], capture_output=True, check=False).returncode
    outcome = (
        "rejected" if status == 1 else "proved, and harmless" if status == 0 and subject.behaves(mutant) else "MISSED"
    )
    for path in mutant.parent.glob(f"{mutant.stem}.*"):
        path.unlink()
    return kind, outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=PROGRAMS, help="default: testdata/programs")
    parser.add_argument("--count", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        subjects = {
            stage: [
                Subject(source, stage, Path(folder) / f"{stage}{number}")
                for number, source in enumerate(arguments.sources)
            ]
            for stage in ("greedy", "frame")
        }
        outcomes = list(pool.map(lambda seed: judge(subjects, seed), range(arguments.count)))
    for (kind, outcome), count in sorted(Counter(outcomes).items()):
        print(f"{count:5} {kind}: {outcome}")
    missed = [seed for seed, (_, outcome) in enumerate(outcomes) if outcome == "MISSED"]
    print(f"missed seeds: {missed or 'none'}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
