"""Lets LLVM's own lit and FileCheck run these tests: `lit testdata`."""

import os
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parent.parent
binaries = [
    os.environ.get("MIRTOOL_BIN", root / "target" / "release"),
    os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"),
]

settings = globals()["config"]
settings.name = "mirtool"
settings.test_format = lit.formats.ShTest()
settings.suffixes = [".mir"]
settings.test_source_root = str(root / "testdata")
settings.test_exec_root = str(root / "target" / "lit")
settings.environment["PATH"] = os.pathsep.join([*map(str, binaries), os.environ["PATH"]])
