"""Compile CUDA C++ for the host with g++, through a content-addressed cache on disk."""

import ctypes
import functools
import hashlib
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
USER_CACHE = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
CACHE = Path(os.environ.get("GPURAGGED_EMULATOR_CACHE") or Path(USER_CACHE, "gpuragged-emulator"))

COMMON_FLAGS = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-fno-exceptions", "-fno-strict-aliasing"]
COMMON_FLAGS += ["-fsigned-char", "-ffp-contract=off", "-fno-math-errno", "-fno-omit-frame-pointer"]
RUNTIME_FLAGS = ["-O2", "-fwrapv", "-fno-semantic-interposition", "-Wl,-Bsymbolic-functions"]
KERNEL_FLAGS = [
    "-O0",  # the quickest to compile, and no faulty access is optimised away
    "-fno-elide-constructors",  # or a struct passed by value would be read unchecked
    "-g1",
    "-gdwarf-4",
    "-nostdinc",
    "-nostdlib",
    "-fvisibility-inlines-hidden",
    "-fno-semantic-interposition",
    "-fno-gnu-unique",
    "-fno-threadsafe-statics",
    "-fno-asynchronous-unwind-tables",
    "-Werror=return-type",
    "-fsanitize=thread,alignment,bounds,signed-integer-overflow,shift-exponent,integer-divide-by-zero",
    "-fno-sanitize-recover=all",
    "--param=tsan-instrument-func-entry-exit=0",
]

WRAPPER = """#include <cuda_builtins.h>
#line 1 "kernel.cu"
{body}
#line 1 "export"
EMU_EXPORT({name})
"""
ALIGNMENT = r"(?:(?:__align__|alignas)\s*\((?:[^()]|\([^()]*\))*\)\s*)?"
DYNAMIC_SHARED = re.compile(rf"extern\s+{ALIGNMENT}__shared__\s+{ALIGNMENT}([^;]+?)\s*\b(\w+)\s*\[\s*\]\s*;")


class CompileError(Exception):
    """g++ refused a kernel."""


class Kernel(NamedTuple):
    """All that decides what a kernel compiles to."""

    source: str
    name: str
    options: tuple[str, ...] = ()


def load_kernel(kernel):
    """Return the library that exports `kernel` as `emu_kernel`."""
    _log(kernel)
    body = DYNAMIC_SHARED.sub(r"\1* const \2 = reinterpret_cast<\1*>(emu_dynamic_shared);", kernel.source)
    source = WRAPPER.format(body=body, name=kernel.name)
    defines = [option for option in kernel.options if option.startswith("-D")]
    inputs = [f"-I{HERE / 'include'}", "-xc++", "-", "-xnone", load_runtime()._name]
    return ctypes.CDLL(_build([*KERNEL_FLAGS, *defines], inputs, source))


@functools.cache
def load_runtime():
    """Return the library that schedules threads and checks their accesses."""
    return ctypes.CDLL(_build(RUNTIME_FLAGS, sorted(HERE.glob("runtime/*.cpp"))))


def source_lines(library, offsets):
    """Return the lines of the kernel's source that the code at `offsets` came from."""
    command = ["addr2line", "--inlines", "--exe", library._name]
    places = subprocess.run(
        command, input="\n".join(map(hex, offsets)), capture_output=True, text=True
    ).stdout
    return [int(line) for line in re.findall(r"kernel\.cu:(\d+)", places)]


def _digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def _toolchain_digest():
    version = subprocess.run(["g++", "-v"], capture_output=True, text=True, check=True).stderr
    files = sorted([*HERE.glob("include/*"), *HERE.glob("runtime/*")])
    return _digest(version, str(CACHE), COMMON_FLAGS, RUNTIME_FLAGS, [file.read_text() for file in files])


def _build(flags, inputs, source=""):
    library = CACHE / f"{_digest(_toolchain_digest(), flags, source)}.so"
    if not library.exists():
        CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Built aside and renamed, so that another process never loads half a file.
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            draft = Path(folder, library.name)
            command = ["g++", *COMMON_FLAGS, *flags, *inputs, "-o", draft]
            result = subprocess.run(command, input=source, capture_output=True, text=True)
            if result.returncode:
                raise CompileError(result.stderr)
            draft.replace(library)
    return str(library)


def _log(kernel):
    """Leave the kernel where `python -m tests.nvrtc` will find it."""
    if folder := os.environ.get("GPURAGGED_KERNEL_LOG"):
        os.makedirs(folder, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder, suffix=".draft", delete=False) as draft:
            json.dump(kernel._asdict(), draft)
        os.replace(draft.name, Path(folder, f"{kernel.name}-{_digest(*kernel)}.json"))
