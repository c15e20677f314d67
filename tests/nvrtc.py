"""Compile kernels with NVRTC as CuPy would, which needs no GPU.

`python -m tests.nvrtc FOLDER` compiles all that the emulator logged there (see GPURAGGED_KERNEL_LOG).
"""

import argparse
import functools
import hashlib
import importlib.util
import json
import marshal
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass, field
from pathlib import Path

from cuda import pathfinder
from cuda.bindings import nvrtc

ARCHITECTURES = ("sm_80", "sm_90")


class CompileError(Exception):
    """NVRTC refused a kernel."""


@dataclass(frozen=True)
class Compiled:
    registers: int
    spill_bytes: int  # stored and loaded
    stack_bytes: int
    load_widths: frozenset[int]  # in bytes, of the loads from global memory
    store_widths: frozenset[int]
    ptx: str = field(repr=False)


def compile_kernel(source, name, arch="sm_80", options=("--std=c++17",)):
    """Compile the `extern "C"` kernel `name` and return what it costs.

    The answer is kept beside the logged kernels, so that what a test has compiled is not compiled again.
    """
    job = (source, name, arch, tuple(options))
    if not (folder := os.environ.get("GPURAGGED_KERNEL_LOG")):
        return _compile(*job)
    kept = Path(folder, f"{hashlib.sha256(repr(job).encode()).hexdigest()}.compiled")
    if kept.exists():
        return Compiled(*marshal.loads(kept.read_bytes()))
    compiled = _compile(*job)
    kept.parent.mkdir(parents=True, exist_ok=True)
    draft = kept.with_suffix(f".{os.getpid()}")
    draft.write_bytes(marshal.dumps(astuple(compiled)))
    draft.replace(kept)
    return compiled


def _compile(source, name, arch, options):
    flags = [*options, *_cupy_options(), f"-arch={arch}", "--ptxas-options=-v"]
    program = _call(nvrtc.nvrtcCreateProgram, source.encode(), f"{name}.cu".encode(), 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
        log = _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(f"{name} for {arch}: {status.name}\n{log}")
        ptx = _text(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    usage = re.search(
        rf"Function properties for {re.escape(name)}\n"
        r".*?(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"
        r".*?Used (\d+) registers",
        log,
        re.DOTALL,
    )
    if not usage:
        raise CompileError(
            f'{name} for {arch}: there is no extern "C" __global__ function of that name\n{log}'
        )
    stack, stores, loads, registers = map(int, usage.groups())
    return Compiled(registers, stores + loads, stack, _widths(ptx, "ld"), _widths(ptx, "st"), ptx)


@functools.cache
def _cupy_options():
    headers = Path(importlib.util.find_spec("cupy").origin).parent / "_core" / "include"
    folders = [headers / "cupy" / "_cccl" / library for library in ("cub", "thrust", "libcudacxx")]
    folders += [headers, pathfinder.find_nvidia_header_directory("cudart")]
    options = [*(f"-I{folder}" for folder in folders), "-ftz=true", "--device-as-default-execution-space"]
    # Where there is a driver, newer versions cache their results, and a hit reports no registers.
    return [*options, "--no-cache"] if nvrtc.nvrtcVersion()[1:] >= (12, 9) else options


def _call(function, *args):
    status, *results = function(*args)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"{function.__name__}: {status.name}")
    return results[0] if results else None


def _text(program, get_size, get_text):
    buffer = bytearray(_call(get_size, program))
    _call(get_text, program, buffer)
    return buffer.rstrip(b"\0").decode()


def _widths(ptx, instruction):
    accesses = re.findall(rf"\b{instruction}\.global\S*?(?:\.v(\d))?\.[a-z](\d+)\s", ptx)
    return frozenset(int(lanes or 1) * int(bits) // 8 for lanes, bits in accesses)


def _compile_logged(job):
    path, arch = job
    try:
        return compile_kernel(arch=arch, **json.loads(path.read_text()))
    except CompileError as error:
        return error


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m tests.nvrtc", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args(argv).folder
    paths = sorted(folder.glob("*.json"))
    if not paths:
        sys.exit(f"No kernels in {folder}: run the tests with GPURAGGED_KERNEL_LOG set to it.")
    version = "{}.{}".format(*nvrtc.nvrtcVersion()[1:])  # raises when NVRTC is missing

    jobs = [(path, arch) for path in paths for arch in ARCHITECTURES]
    compiled, failures = {}, 0
    with ProcessPoolExecutor() as pool:
        for (path, arch), result in zip(jobs, pool.map(_compile_logged, jobs), strict=True):
            if isinstance(result, CompileError):
                failures += 1
                print(f"FAILED {path}\n{result}")
            else:
                compiled[f"{path.stem} for {arch}"] = result

    print(f"NVRTC {version}: {len(paths)} kernels for {' and '.join(ARCHITECTURES)}, {failures} failures")
    if compiled:
        worst = max(compiled, key=lambda label: compiled[label].registers)
        print(f"most registers: {compiled[worst].registers} in {worst}")
        spills = [
            f"{each.spill_bytes} bytes in {label}" for label, each in compiled.items() if each.spill_bytes
        ]
        print("spills:", "\n  ".join(spills) or "none")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
