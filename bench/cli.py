"""The command line. Exits with 1 for a wrong result or a regression, and 2 for a bad option or file."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from gpuragged.bench import machine, run
from gpuragged.bench.compare import compare
from gpuragged.bench.rows import UsageError

_LISTS = {
    "--ops": "ops, families, or all (default: headline,engine)",
    "--shapes": "short, medium, long, skewed, or another mean length, like 16 or medium:300 "
    "(default: stdlib, the lines of Python's standard library as bytes)",
    "--sizes": "in values, like 10M, or in rows, like 32rows (default: 10M, or 256M on a GPU)",
    "--dtypes": "like float32 or int64, or vectors, like float32x64",
    "--peers": "libraries to compare with, or none (default: all)",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def _commas(text: str) -> list[str]:
    return list(dict.fromkeys(part.strip() for part in text.split(",")))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gpuragged", description="Ragged tensors on fused CUDA and Numba kernels.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{bench,compare,info}")
    bench = commands.add_parser("bench", help="check and time ops beside the installed peers")
    bench.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="Parquet, Arrow, JSON Lines or text"
    )
    bench.add_argument("--column", metavar="NAME", help="the file's column of lists or strings")
    bench.add_argument("--quick", action="store_true", help="the headline ops on less data, within a minute")
    bench.add_argument("--device", help="cpu, cuda or cuda:N (default: the best)")
    for flag, text in _LISTS.items():
        bench.add_argument(flag, type=_commas, metavar="A,B", help=text)
    bench.add_argument(
        "--json", type=Path, metavar="PATH", help="write every figure, and the machine's details"
    )
    bench.add_argument("--plot", type=Path, metavar="PATH", help="draw the figures, as .png, .svg or .pdf")
    bench.add_argument("--list", action="store_true", help="name the ops, peers and shapes")
    both = commands.add_parser("compare", help="find regressions between two runs of bench --json")
    both.add_argument("old", type=Path, metavar="OLD")
    both.add_argument("new", type=Path, metavar="NEW")
    commands.add_parser("info", help="show the devices, versions, threads and kernel cache")
    return parser


def _info() -> None:
    for key, value in machine.describe().items():
        text = ", ".join(f"{k} {v}" for k, v in value.items()) or "none" if isinstance(value, dict) else value
        print(f"{key.replace('_', ' ') + ':':<14}{text}")


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = _parser().parse_args(arguments)
        if options.command == "compare":
            return compare(options.old, options.new)
        if options.command == "info":
            _info()
        elif options.list:
            print(run.listing())
        else:
            return run.bench(options)
    except (UsageError, MemoryError) as error:
        print(f"gpuragged: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as in `gpuragged bench | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
