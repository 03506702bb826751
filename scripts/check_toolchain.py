#!/usr/bin/env python3
"""Runs the commands that drive LLVM: those of the manual, `bisect` on an llc that damages one pass, and `cc`."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from toolchain import LLVM, MIRTOOL, ROOT

DAMAGED_PASSES = ["machine-sink", "register-coalescer", "virtregrewriter", "prologepilog", "block-placement"]
SOURCE = """
void other(long);
long bystander(long a, long b) { other(a); return a + b; }
long victim(long a, long b) { other(a); return a - b; }
"""
# Exchanges the sources of the subtraction, after one pass.
WRAPPER = """#!/bin/sh
"{llc}" "$@" || exit
for output; do :; done
case " $* " in *" -stop-after={damaged} "*) sed -Ei 's/= (nsw )?SUB ([^,]+), ([^,]+)$/= SUB \\3, \\2/' "$output";; esac
"""


def mirtool(folder: Path, *words: str, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([MIRTOOL, *words], cwd=folder, env=os.environ | variables, capture_output=True, text=True)


def expect(holds: bool, what: str, done: subprocess.CompletedProcess[str]) -> None:
    if not holds:
        sys.exit(f"{what}: exit {done.returncode}\n{done.stdout}{done.stderr}")
    print(f"ok: {what}")


def manual(folder: Path) -> None:
    """A command that is meant to fail says `exits 1` in its comment."""
    (folder / "testdata").symlink_to(ROOT / "testdata")
    path = os.pathsep.join([str(Path(MIRTOOL).parent), str(LLVM), os.environ["PATH"]])
    toolchain, explaining = (
        re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
        for page in ("toolchain.md", "explain.md")
    )
    for block in toolchain + [block for block in explaining if ".c " in block]:
        for line in block.splitlines():
            done = subprocess.run(
                ["sh", "-c", line], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
            )
            expect(done.returncode == int("exits 1" in line), line, done)


def damaged_passes(folder: Path) -> None:
    (folder / "pair.c").write_text(SOURCE)
    wrapper = folder / "damaging-llc"
    for damaged in DAMAGED_PASSES:
        wrapper.write_text(WRAPPER.format(llc=LLVM / "llc", damaged=damaged))
        wrapper.chmod(0o755)
        options = ["--llc", str(wrapper), "--keep", "kept", "--format", "json"]
        done = mirtool(folder, "bisect", "pair.c", *options, "--", "--target=riscv64-linux-gnu")
        culprit = json.loads(done.stdout)["first_wrong"] if done.returncode == 1 and done.stdout else {}
        expect((culprit.get("pass"), culprit.get("function")) == (damaged, "victim"), f"bisect finds {damaged}", done)


def driver(folder: Path) -> None:
    (folder / "tls.c").write_text("__thread int x;\nint f(void) { return x; }\n")
    done = mirtool(folder, "cc", "-O2", "-femulated-tls", "-S", "tls.c", "-o", "-", MIRTOOL_STRICT="1")
    expect("__emutls_get_address" in done.stdout and not done.stderr, "cc carries a flag of the code generator", done)
    (folder / "goto.c").write_text('int main(void) { asm goto("b %l0" :::: out); return 1; out: return 0; }\n')
    done = mirtool(folder, "cc", "--target=aarch64-linux-gnu", "-O2", "-c", "goto.c", MIRTOOL_STRICT="1")
    expect(done.returncode == 0, "cc builds an asm goto", done)
    tables = "static void *t[] = {&&a, &&c}, *u[] = {&&b, &&c}; if (y) goto *t[x]; goto *u[x];"
    (folder / "tables.c").write_text(f"void e(int); void f(int x, int y) {{ {tables} a: e(1); b: e(2); c: e(3); }}\n")
    done = mirtool(folder, "cc", "-O2", "-c", "tables.c", MIRTOOL_STRICT="1")
    expect(done.returncode == 0, "cc builds a label that is in two tables", done)
    (folder / "catch.cpp").write_text("void g(); int f() { try { g(); } catch (int x) { return x; } return 0; }\n")
    done = mirtool(folder, "c++", "-O2", "-S", "catch.cpp", "-o", "-")
    expect("GCC_except_table" in done.stdout and "by clang alone" in done.stderr, "c++ leaves handlers to clang", done)
    done = mirtool(folder, "c++", "-O2", "-c", "catch.cpp", MIRTOOL_STRICT="1")
    expect(done.returncode == 1 and not (folder / "catch.o").exists(), "MIRTOOL_STRICT forbids that", done)


def reports(folder: Path) -> None:
    """Holds `explain` against the comments of llc's assembly."""
    source = str(ROOT / "testdata/report/interpreter.c")
    target = "--target=x86_64-linux-gnu"
    assembly = subprocess.check_output([LLVM / "clang", "-O2", target, "-S", source, "-o", "-"], text=True)
    done = mirtool(folder, "explain", source, "--format", "json", "--", target)
    expect(done.returncode == 0, "explain takes source code", done)
    function = json.loads(done.stdout)["survey"]["functions"][0]
    counts = [function[kind]["count"] for kind in ("spills", "reloads")]
    expect(counts == [assembly.count("-byte Spill"), assembly.count("-byte Reload")], "the spills are llc's", done)
    names = sorted(name for value in function["spilled"] for name in value["variables"])
    expect(names == ["constants", "globals", "stack"], "spilled values have their names", done)
    expect(function["crowds"][0]["excess"] == len(names), "the call leaves no choice", done)


if __name__ == "__main__":
    for check in (manual, damaged_passes, driver, reports):
        with tempfile.TemporaryDirectory() as scratch:
            check(Path(scratch))
