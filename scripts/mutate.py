#!/usr/bin/env python3
"""Tests the checker: damages mirtool's output for three CPUs in seeded ways, and runs each mutant that
`mirtool check` proves. A proved mutant that prints something else is a hole in the checker."""

import argparse
import difflib
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mutations import KINDS, Site
from toolchain import MIRTOOL, PROGRAMS, TARGETS, Build, Failure, run, stages


class Subject:
    """One program at one stage, with its correct output."""

    def __init__(self, source: Path, target: str, stage: str, folder: Path) -> None:
        folder.mkdir()
        self.build = Build(source, target, stages(target)[stage], folder, ("-fasynchronous-unwind-tables",))
        self.before = self.build.input()
        self.after = run(MIRTOOL, f"-passes={self.build.stage.passes}", "-stress-regalloc=12", self.before)
        (folder / "out.mir").write_text(self.after)
        # Otherwise every mutant would count as rejected.
        run(MIRTOOL, "check", "--require-unwinding", self.before, folder / "out.mir")
        self.expected = self.build.execute(folder / "in.ll")

    def mutant(self, kind: str, chance: random.Random) -> str | None:
        """None if the program has no line to which `kind` applies."""
        lines = self.after.split("\n")
        pattern = re.compile(KINDS[kind].pattern)
        sites = [number for number, line in enumerate(lines) if line.startswith("    ") and pattern.search(line)]
        if not sites:
            return None
        number = chance.choice(sites)
        function = "\n".join(lines[:number]).rpartition("\nname:")[2]
        lines[number : number + 2] = KINDS[kind].damage(Site(lines[number], lines[number + 1], function, chance))
        return "\n".join(lines)

    def behaves(self, mutant: Path) -> bool:
        try:
            return self.build.execute(mutant, f"-start-after={self.build.stage.last}", timeout=5) == self.expected
        except Failure:
            return False


def judge(subjects: dict[str, list[Subject]], seed: int) -> tuple[str, str]:
    chance = random.Random(seed)
    kind = chance.choice(list(KINDS))
    subject = chance.choice(subjects[KINDS[kind].stage])
    text = subject.mutant(kind, chance)
    if text is None or text == subject.after:
        return kind, "does not apply"
    mutant = subject.build.folder / f"mutant{seed}.mir"
    mutant.write_text(text)
    command = [str(word) for word in (MIRTOOL, "check", "--require-unwinding", subject.before, mutant)]
    status = subprocess.run(command, capture_output=True, check=False).returncode
    # Running the program says nothing of its unwind table.
    is_harmless = status == 0 and "call-frame" not in kind and subject.behaves(mutant)
    outcome = "rejected" if status == 1 else "proved, and harmless" if is_harmless else "MISSED"
    if outcome == "MISSED":
        changes = difflib.unified_diff(subject.after.splitlines(True), text.splitlines(True), n=4)
        print(f"seed {seed}: {subject.build.source.name} on {subject.build.target}\n{''.join(changes)}")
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
                Subject(source, target, stage, Path(folder) / f"{target}-{stage}{number}")
                for number, source in enumerate(arguments.sources)
                for target in TARGETS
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
