"""What the benchmarks share: running the built programs, and timing ONNX Runtime."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnxruntime

ROOT = Path(__file__).resolve().parent.parent
Json = dict[str, Any]

# Modules and feedback cached by earlier runs would flatter a tuning's time and its result.
CACHE = tempfile.TemporaryDirectory()
os.environ["XDG_CACHE_HOME"] = CACHE.name


def run_program(program: str, *words: object) -> str:
    """Runs a program of build/ and returns what it prints."""
    command = [str(ROOT / "build" / program), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def nputune(*words: object) -> Json:
    result: Json = json.loads(run_program("nputune", *words, "--json"))
    return result


def sweep_from_arguments(description: str) -> Path:
    """The folder given as --sweep, holding 301 trials of each of eight unlike layers."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--sweep", type=Path, required=True, help="recorded if absent")
    return recorded_sweep(parser.parse_args().sweep)


def recorded_sweep(sweep: Path) -> Path:
    """Records the sweep in that folder, unless it is there already."""
    if not (sweep / "report.csv").exists():
        options = ["--threads", 1, "--strategy", "random", "--trials", 301]
        nputune("tune", ROOT / "workloads/unlike-layers.csv", "--out", sweep, *options)
    return sweep


def peak_gmacs(threads: int) -> float:
    """One core's fp32 multiply-add peak, now, times THREADS, in 10^9 MACs a second."""
    gflops = float(run_program("nputune-agent", "--peak"))
    return threads * gflops / 2


def ort_session(
    model: bytes, threads: int, profile: Path | None = None
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    if profile:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def median_us(work: Callable[[], object], seconds: float) -> float:
    """The median time of a call, after warming up, over at least five calls."""
    work()
    work()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or (time.perf_counter() < end and len(times) < 2000):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Prints rows as a Markdown table, the first as its header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
        print(f"| {row[0].ljust(widths[0])} | {' | '.join(cells[1:])} |")
