#!/usr/bin/env python3
"""Writes C programs whose functions mix everything that shapes a frame. Each prints a checksum; run them with
regress.py or platforms.py. They test what the checker takes on trust: unwind tables, probes, and what llc does
afterwards."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

HEADER = Path(__file__).with_suffix(".h")
FUNCTIONS = 14
DEEPEST_NESTING = 3
# For each type, how to make a value from a word and a word from a value.
TYPES = {
    "word": ("{0}", "{0}"),
    "double": ("(double)({0} & 1023)", "(word){0}"),
    "struct big": ("(struct big){{{{{0}, 1, 2, 3, {0}}}}}", "{0}.at[0] + {0}.at[4]"),
    "struct aligned": ("(struct aligned){{{{1, 2, {0}}}}}", "{0}.at[2]"),
    "pair": ("(pair){{{0}, 7}}", "{0}[0] - {0}[1]"),
}
TYPE_WEIGHTS = (12, 4, 1, 1, 1)


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: list[str]
    is_variadic: bool


class Body:
    """Makes statements over the variables v0, v1 and so on, from a few of the features."""

    def __init__(self, random: Random, callees: list[Signature], variables: int) -> None:
        self.random, self.callees, self.variables = random, callees, variables
        self.names = 0
        features: list[Callable[[int], str]] = [self.array, self.aligned, self.dynamic, self.vector, self.plain]
        features += [self.plain, self.wide]
        if callees:
            features += [self.calling] * 3
        self.features = random.sample(features, random.choice([1, 2, 3, 5]))

    def variable(self) -> str:
        return f"v{self.random.randrange(self.variables)}"

    def fresh(self) -> str:
        self.names += 1
        return f"t{self.names}"

    def block(self, nesting: int) -> str:
        count = self.random.randint(1, 3) if nesting < DEEPEST_NESTING else 0
        return "\n".join(self.statement(nesting + 1) for _ in range(count))

    def statement(self, nesting: int) -> str:
        kind, value, counter = self.random.random(), self.variable(), self.fresh()
        if kind < 0.2:
            return f"if ({value} % 3 == 0) {{ {self.block(nesting)} }} else {{ {self.block(nesting + 1)} }}"
        if kind < 0.27:
            return f"for (word {counter} = {value} % 3; {counter}--;) {{ {self.block(nesting)} }}"
        if kind < 0.45:
            return f"{value} += {self.variable()} * {self.variable()} ^ {self.variable()} >> 3;"
        return self.random.choice(self.features)(nesting)

    def with_object(self, nesting: int, declaration: str, size: object, alignment: int) -> str:
        """The object must keep its contents across whatever comes between."""
        name, length = self.fresh(), self.fresh()
        return (
            f"{{ word {length} = {size}; {declaration.format(name=name, size=length)};\n"
            f"{self.variable()} ^= fill({name}, {length}, {alignment}, {self.variable()});\n"
            f"{self.block(nesting)} {self.variable()} += digest({name}, {length}); }}"
        )

    def array(self, nesting: int) -> str:
        size = self.random.choice([8, 100, 250, 500, 2040, 4090, 33000, 70000])
        return self.with_object(nesting, f"char {{name}}[{size}]", size, 1)

    def aligned(self, nesting: int) -> str:
        alignment = self.random.choice([32, 64, 256, 1024])
        return self.with_object(nesting, f"_Alignas({alignment}) char {{name}}[40]", 40, alignment)

    def dynamic(self, nesting: int) -> str:
        declaration = self.random.choice(
            ["char {name}[{size}]", "char *{name} = __builtin_alloca_with_align({size}, 512)"]
        )
        return self.with_object(nesting, declaration, f"{self.variable()} % 9000 + 4", 1)

    def vector(self, nesting: int) -> str:
        name = self.fresh()
        return (
            f"{{ volatile quad {name} = {{{self.variable()}, 1, {self.variable()}, 2}}; quad {name}_ = {name} * 3;\n"
            f"{self.block(nesting)} {self.variable()} += ({name}_ + {name})[2]; }}"
        )

    def wide(self, nesting: int) -> str:
        name = self.fresh()
        return (
            f"{{ WIDE {name} = WIDEN({self.variable()}); {self.block(nesting)} {self.variable()} += NARROW({name}); }}"
        )

    def plain(self, _nesting: int) -> str:
        value = self.variable()
        return self.random.choice(
            [
                "CLOBBER();",
                "PEEK_AT_FRAME();",
                "unwind();",
                "sink = (word)FRAME_ADDRESS();",
                f"if ({value} % 3 == 0) return {self.variable()};",
                f'if ({value} == 0x123456789abc) fail("by chance");',
                f"TRY_JUMP({value} & 1);",
                f"{value} ^= local_total += {self.variable()};",
                f"{{ volatile word cells[4]; cells[{value} & 3] = 1; cells[1] = 5; {value} += cells[1]; }}",
            ]
        )

    def call(self) -> str:
        callee = self.random.choice(self.callees)
        types = callee.parameters + ["word", "double"] * 5 * callee.is_variadic
        return f"{callee.name}({', '.join(TYPES[kind][0].format(self.variable()) for kind in types)})"

    def calling(self, _nesting: int) -> str:
        if self.random.random() < 0.3:
            return f"if ({self.variable()} % 4 == 0) return {self.call()};"
        return f"if (depth < 3) {{ depth++; word result = {self.call()}; {self.variable()} += result; depth--; }}"


def function(random: Random, own: Signature, callees: list[Signature]) -> str:
    body, last = Body(random, callees, random.choice([2, 4, 8, 16, 30])), len(own.parameters) - 1
    parameters = [f"{kind} p{index}" for index, kind in enumerate(own.parameters)] + ["..."] * own.is_variadic
    words = [TYPES[kind][1].format(f"p{index}") for index, kind in enumerate(own.parameters)]
    lines = [f"APART word {own.name}({', '.join(parameters)}) {{"]
    lines += ["if (p0 % 5 == 0) return p0 + 1;"] * (random.random() < 0.3)
    lines += [f"word v{index} = ({random.choice(words)}) * {2 * index + 3};" for index in range(body.variables)]
    lines += [body.statement(0) for _ in range(random.randint(1, 7))]
    if own.is_variadic:
        lines += [f"va_list rest; va_start(rest, p{last});"]
        lines += ["v0 += va_arg(rest, word); v1 ^= (word)va_arg(rest, double);"] * 5 + ["va_end(rest);"]
    total = " + ".join(f"v{index} * {index + 1}" for index in range(body.variables))
    return "\n".join([*lines, f"return {total} + {words[last]};", "}"])


def program(seed: int) -> str:
    random, parts = Random(seed), [HEADER.read_text()]
    signatures: list[Signature] = []
    for index in range(FUNCTIONS):
        middle = random.choices(list(TYPES), TYPE_WEIGHTS, k=random.choice([0, 1, 4, 7, 12]))
        own = Signature(f"f{index}", ["word", *middle, "word"], random.random() < 0.15)
        parts.append(function(random, own, signatures))
        signatures.append(own)
    driver = Body(random, signatures, 2)
    calls = "\n".join(f"v0 = v0 * 31 + {driver.call()}; v1 = v1 * 7 + (v0 >> 9);" for _ in range(2 * FUNCTIONS))
    parts += ["APART word all(void) { outermost = __builtin_return_address(0); word v0 = 1, v1 = 2;"]
    parts += [f"for (int round = 0; round < 6; round++) {{ {calls} }} return v0 ^ v1; }}"]
    return "\n".join([*parts, 'int main(void) { printf("%lu\\n", (unsigned long)all()); }', ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        (arguments.folder / f"frames{seed}.c").write_text(program(seed))


if __name__ == "__main__":
    main()
