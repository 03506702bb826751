#!/usr/bin/env python3
"""Generates huge RISC-V functions of several shapes, and measures how mirtool's time and memory grow with them."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from toolchain import MIRTOOL, stages

# At ten times the size.
MOST_TIME, MOST_MEMORY = 15, 12
# Runs of each smaller size before the largest, and again after it.
REPEATS = 4
CALL = (
    "ADJCALLSTACKDOWN 0, 0, implicit-def $x2, implicit $x2",
    "PseudoCALL target-flags(riscv-call) &g, csr_ilp32_lp64, implicit-def dead $x1",
    "ADJCALLSTACKUP 0, 0, implicit-def $x2, implicit $x2",
)
# More values than RISC-V has registers.
LIVE = 32
Lines = Iterator[str]


def straight(size: int) -> Lines:
    """One block, in which some forty values are live throughout."""
    yield "%v0:gpr = COPY %a"
    for n in range(1, size):
        load = f"%v{n}:gpr = LD %v{n - 1}, 0 :: (load (s64))"
        yield load if n % 7 == 0 else f"%v{n}:gpr = XOR %v{n - 1}, %v{max(0, n - 40)}"
    yield f"$x10 = COPY %v{size - 1}"


def diamonds(size: int) -> Lines:
    """A chain of two-way branches, each with an instruction to sink."""
    count = size // 7
    yield "%v0:gpr = COPY %a"
    for n in range(count):
        left, right, join = 3 * n + 1, 3 * n + 2, 3 * n + 3
        yield from (f"%s{n}:gpr = MUL %v{n}, %b", f"%c{n}:gpr = ANDI %v{n}, 1", f"BEQ %c{n}, $x0, %bb.{right}")
        yield from (f"bb.{left}:", f"%l{n}:gpr = ADD %s{n}, %a", f"PseudoBR %bb.{join}")
        yield from (f"bb.{right}:", f"%r{n}:gpr = SRLI %v{n}, 1")
        yield from (f"bb.{join}:", f"%v{n + 1}:gpr = PHI %l{n}, %bb.{left}, %r{n}, %bb.{right}")
    yield f"$x10 = COPY %v{count}"


def switch(size: int) -> Lines:
    """One indirect branch to thousands of cases, which meet in one PHI."""
    cases = range(2, 2 + size // 4)
    yield from ("bb.1:", "successors: " + ", ".join(f"%bb.{n}" for n in cases), "%t:gprjalr = COPY %a")
    yield "PseudoBRIND %t, 0"
    for n in cases:
        yield from (f"bb.{n} (machine-block-address-taken):", f"%k{n}:gpr = XORI %a, {n % 2000}")
        yield from (f"%m{n}:gpr = MUL %k{n}, %b", f"%v{n}:gpr = ADD %m{n}, %a", f"PseudoBR %bb.{cases.stop}")
    yield from (f"bb.{cases.stop}:", "%r:gpr = PHI " + ", ".join(f"%v{n}, %bb.{n}" for n in cases), "$x10 = COPY %r")


def loops(size: int) -> Lines:
    """Nests of counted loops, one after another. Their depth is the square root of the number of loops."""
    depth = math.isqrt(size // 4)
    for first in range(1, 2 * depth * depth, 2 * depth):
        for level in range(depth):
            header, latch = first + level, first + 2 * depth - 1 - level
            yield from (f"bb.{header}:", f"%i{header}:gpr = PHI %a, %bb.{header - 1}, %n{header}, %bb.{latch}")
            yield f"SD %i{header}, %b, 0 :: (store (s64))"
        for level in reversed(range(depth)):
            header, latch = first + level, first + 2 * depth - 1 - level
            yield from (f"bb.{latch}:", f"%n{header}:gpr = ADDI %i{header}, -1", f"BNE %n{header}, $x0, %bb.{header}")
    yield from (f"bb.{2 * depth * depth + 1}:", "$x10 = COPY %a")


def pressure(size: int) -> Lines:
    """A fifth of all instructions define values that stay live across calls, in a block each."""
    count = size // 5
    yield from (f"%v{n}:gpr = LD %a, {n % 250 * 8} :: (volatile load (s64))" for n in range(count))
    for n in range(count):
        yield from [f"bb.{n // 100 + 1}:"] if n % 100 == 0 else []
        yield from (*CALL, f"SD %v{n}, %b, 0 :: (store (s64))")
    yield "$x10 = COPY %a"


def scattered(n: int, modulus: int) -> int:
    """A number below `modulus` that looks random, by Knuth's multiplicative hash."""
    return (n * 2654435761 >> 7) % modulus


def loads(count: int) -> Lines:
    yield from (f"%v{n}:gpr = LD %a, {n * 8} :: (volatile load (s64))" for n in range(count))


def stores(names: Iterable[str]) -> Lines:
    yield from (f"SD {name}, %b, 0 :: (volatile store (s64))" for name in names)
    yield "$x10 = COPY %a"


def irreducible(size: int) -> Lines:
    """A state machine: each block goes on to the next or to any other, and all values are live in all of them."""
    yield from loads(LIVE)
    for n in range(1, size + 1):
        other = 1 + scattered(n, size)
        yield f"bb.{n}:"
        yield from CALL if n % 9 == 0 else ()
        yield f"%c{n}:gpr = LD %a, 0 :: (volatile load (s64))"
        yield f"BEQ %c{n}, %v{n % LIVE}, %bb.{1 if other == n + 1 else other}"
    yield f"bb.{size + 1}:"
    yield from stores(f"%v{n}" for n in range(LIVE))


def interpreter(size: int) -> Lines:
    """One indirect branch in a loop. Each case changes one value, and each value has a PHI with an input a case."""
    cases = range(2, size + 2)
    yield from (*loads(LIVE), "bb.1:", "successors: " + ", ".join(f"%bb.{n}" for n in range(2, size + 3)))
    for value in range(LIVE):
        inputs = (f"%n{n}, %bb.{n}" if n % LIVE == value else f"%p{value}, %bb.{n}" for n in cases)
        yield f"%p{value}:gpr = PHI %v{value}, %bb.0, " + ", ".join(inputs)
    yield from ("%t:gprjalr = LD %a, 0 :: (volatile load (s64))", "PseudoBRIND %t, 0")
    for n in cases:
        yield f"bb.{n} (machine-block-address-taken):"
        yield from CALL if n % 7 == 0 else ()
        yield from (f"%n{n}:gpr = XOR %p{n % LIVE}, %p{scattered(n, LIVE)}", "PseudoBR %bb.1")
    yield f"bb.{cases.stop} (machine-block-address-taken):"
    yield from stores(f"%p{n}" for n in range(LIVE))


def calls(size: int) -> Lines:
    """One block of calls, whose arguments are offsets from a few constants, or come again much later."""
    yield from (f"%high{n}:gpr = LUI {n + 1}" for n in range(5))
    known: set[int] = set()
    for n in range(size):
        arguments = (scattered(n, size), scattered(n + size, size))
        for value in sorted(set(arguments) - known):
            yield f"%k{value}:gpr = ADDI %high{value % 5}, {value % 2000}"
        known.update(arguments)
        yield from (CALL[0], f"$x10 = COPY %k{arguments[0]}", f"$x11 = COPY %k{arguments[1]}")
        yield from (f"{CALL[1]}, implicit $x10, implicit $x11", CALL[2])
    yield "$x10 = COPY %a"


def debug_value(name: str, variable: int) -> str:
    return f"DBG_VALUE {name}, $noreg, !{5 + variable}, !DIExpression(), debug-location !4"


def debug_block(size: int) -> Lines:
    """One block with two debug values after each instruction. All of its instructions sink."""
    yield from (*loads(LIVE), "%s0:gpr = COPY %a")
    for n in range(1, size + 1):
        yield f"%s{n}:gpr = XORI %s{n - 1}, {n % 2000}"
        yield from (debug_value(f"%s{n}", n), debug_value(f"%v{n % LIVE}", scattered(n, size)))
    yield from ("BEQ %a, $x0, %bb.2", "bb.1:", f"SD %s{size}, %b, 0 :: (store (s64))", *CALL, "bb.2:")
    yield from stores(f"%v{n}" for n in range(LIVE))


def debug_chain(size: int) -> Lines:
    """A chain of branches around calls, each with two debug values and an instruction to sink."""
    yield from loads(LIVE)
    for n in range(size):
        yield from (f"bb.{2 * n + 1}:", f"%s{n}:gpr = XOR %v{n % LIVE}, %v{scattered(n, LIVE)}")
        yield from (debug_value(f"%s{n}", n), debug_value(f"%v{n % LIVE}", scattered(n, size)))
        yield from (f"BEQ %v{n * 3 % LIVE}, $x0, %bb.{2 * n + 3}", f"bb.{2 * n + 2}:")
        yield from (f"SD %s{n}, %b, 0 :: (store (s64))", *CALL)
    yield f"bb.{2 * size + 1}:"
    yield from stores(f"%v{n}" for n in range(LIVE))


def function(name: str, code: Lines) -> Lines:
    yield f"---\nname: {name}\ntracksRegLiveness: true\nframeInfo: {{ adjustsStack: true, hasCalls: true }}\nbody: |\n"
    entry = ("bb.0:", "liveins: $x10, $x11", "%a:gpr = COPY $x10", "%b:gpr = COPY $x11")
    for part in (entry, code, ["PseudoRET implicit $x10"]):
        yield from (f"  {line}\n" for line in part)


def functions(size: int) -> Lines:
    """Functions of twenty instructions: 50,000 of them at a million."""
    for number in range(size // 20):
        yield from function(f"f{number}", diamonds(16))


def alone(shape: Callable[[int], Lines]) -> Callable[[int], Lines]:
    return lambda size: function(shape.__name__, shape(size))


def with_variables(shape: Callable[[int], Lines]) -> Callable[[int], Lines]:
    """The function comes after an IR module that declares the variables of its debug values."""

    def generate(size: int) -> Lines:
        module = [
            f"define void @{shape.__name__}() !dbg !3 {{ unreachable }}",
            "!llvm.dbg.cu = !{!0}",
            "!llvm.module.flags = !{!2}",
            "!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)",
            '!1 = !DIFile(filename: "scale.c", directory: "/")',
            '!2 = !{i32 2, !"Debug Info Version", i32 3}',
            '!3 = distinct !DISubprogram(name: "f", file: !1, spFlags: DISPFlagDefinition, unit: !0)',
            "!4 = !DILocation(line: 1, scope: !3)",
            *(f'!{5 + n} = !DILocalVariable(name: "v{n}", scope: !3)' for n in range(size + 1)),
        ]
        yield from ("--- |\n", *(f"  {line}\n" for line in module), "...\n")
        yield from function(shape.__name__, shape(size))

    return generate


@dataclass(frozen=True)
class Shape:
    generate: Callable[[int], Lines]
    sizes: tuple[int, ...]
    works: tuple[str, ...]


WORKS = ("passes", "check", "explain", "view")
# Sizes in instructions. A report on a million of them is of no use to a reader.
SHAPES = {
    shape.__name__: Shape(alone(shape), (10_000, 100_000, 1_000_000), WORKS[:2])
    for shape in (straight, diamonds, switch, loops, pressure)
}
SHAPES["functions"] = Shape(functions, (10_000, 100_000, 1_000_000), WORKS[:2])
# Sizes in blocks, calls, pairs of debug values, or inputs of a PHI.
SHAPES |= {shape.__name__: Shape(alone(shape), (1_000, 10_000), WORKS) for shape in (irreducible, calls)}
SHAPES |= {shape.__name__: Shape(with_variables(shape), (1_000, 10_000), WORKS) for shape in (debug_block, debug_chain)}
SHAPES["interpreter"] = Shape(alone(interpreter), (5_000, 50_000), WORKS)


def measure(cap: int, *words: object) -> tuple[float, float] | None:
    """Processor seconds and peak MiB, unless mirtool fails or takes longer than `cap` seconds."""
    command = ["timeout", str(cap), *map(str, (MIRTOOL, *words, "-mtriple=riscv64", "-j1"))]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    return None if status else (usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def interleaved(cap: int, commands: list[tuple[object, ...]]) -> list[tuple[float, float]] | None:
    """Mean seconds and peak MiB of each command. The last and longest runs once, amid repeats of the others, so that
    all meet the same load: a short run's best time would be one that a long run is never lucky enough to get."""
    around = list(range(len(commands) - 1)) * REPEATS
    runs: list[list[tuple[float, float]]] = [[] for _ in commands]
    for index in [*around, len(commands) - 1, *around]:
        if not (figures := measure(cap, *commands[index])):
            return None
        runs[index].append(figures)
    return [(statistics.fmean(seconds for seconds, _ in each), max(memory for _, memory in each)) for each in runs]


def report(shape: str, work: str, sizes: list[int], figures: list[tuple[float, float]]) -> bool:
    """Prints a row for each size, and returns whether all growth is within bounds."""
    is_within = True
    for index, (size, (seconds, memory)) in enumerate(zip(sizes, figures, strict=True)):
        growth = ""
        if index > 0:
            (old_seconds, old_memory), decades = figures[index - 1], math.log10(size / sizes[index - 1])
            slower, larger = (seconds / old_seconds) ** (1 / decades), (memory / old_memory) ** (1 / decades)
            is_past = slower > MOST_TIME or larger > MOST_MEMORY
            growth = f"  time x{slower:.1f}, memory x{larger:.1f} a decade{'  TOO STEEP' * is_past}"
            is_within &= not is_past
        print(f"{shape:12} {work:7}{size:9}{seconds:8.2f} s {memory:6.0f} MiB{growth}", flush=True)
    return is_within


def benchmark(shape: str, sizes: list[int], cap: int, folder: Path) -> bool:
    files = [(folder / f"{size}.in.mir", folder / f"{size}.out.mir") for size in sizes]
    for size, (before, _) in zip(sizes, files, strict=True):
        with before.open("w") as file:
            # A child's peak memory starts at its parent's, so this process must stay small.
            generator = [sys.executable, __file__, "--print", "--shapes", shape, "--sizes", str(size)]
            subprocess.run(generator, stdout=file, check=True)
    passes, is_within = f"-passes={stages('riscv64')['whole'].passes}", True
    works: dict[str, list[tuple[object, ...]]] = {
        "passes": [(passes, before, "-o", after) for before, after in files],
        "check": [("check", before, after) for before, after in files],
        "explain": [("explain", passes, before) for before, _ in files],
        "view": [("view", passes, before, "-o", folder / "view.html") for before, _ in files],
    }
    for work in SHAPES[shape].works:
        if not (figures := interleaved(cap, works[work])):
            print(f"{shape:12} {work:7} failed, or took over {cap} s", flush=True)
            return False
        is_within &= report(shape, work, sizes, figures)
    return is_within


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--sizes", nargs="+", type=int, help="in place of each shape's own")
    parser.add_argument("--cap", type=int, default=300, help="seconds for one run")
    parser.add_argument("--print", action="store_true", help="only print the MIR of the first shape and size")
    arguments = parser.parse_args()

    def sizes(shape: str) -> list[int]:
        return sorted(set(arguments.sizes or SHAPES[shape].sizes))

    if arguments.print:
        first = arguments.shapes[0]
        sys.stdout.writelines(SHAPES[first].generate(sizes(first)[0]))
        return 0
    with tempfile.TemporaryDirectory() as folder:
        results = [benchmark(shape, sizes(shape), arguments.cap, Path(folder)) for shape in arguments.shapes]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
