#!/usr/bin/env python3
"""Installs the library, builds the example against it, and times it in turn with `nputune run`.

The example runs with an empty PATH. A side's time is its fastest run over all rounds. The script
fails if the outputs differ, the example is over 3% slower, or a load takes 100 ms.
"""

import argparse
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from benchlib import ROOT, Json, nputune, print_table
from check_models import draw_inputs

MOST_RATIO = 1.03
MOST_LOAD_MS = 100


@dataclass
class Subject:
    model: Path
    table: Path
    bundle: Path
    inputs: dict[str, Path]
    device: str


@dataclass
class ExampleRun:
    load_ms: float
    median_ms: float
    least_ms: float
    source: str


def output_of(words: list[object], folder: Path, environment: dict[str, str]) -> str:
    command = list(map(str, words))
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def build_example(work: Path) -> Path:
    prefix, environment = work / "prefix", dict(os.environ)
    for component in ("runtime", "development"):
        install: list[object] = ["cmake", "--install", ROOT / "build", "--prefix", prefix]
        output_of([*install, "--component", component], work, environment)
    package = next(prefix.rglob("nputune-rt.pc")).parent
    environment["PKG_CONFIG_PATH"] = str(package)
    flags = output_of(["pkg-config", "--cflags", "--libs", "nputune-rt"], work, environment)
    shutil.copy(next(prefix.rglob("run_bundle.c")), work)
    compiler: list[object] = ["cc", "-std=c99", "-O2", "run_bundle.c", "-o", "run_bundle"]
    output_of([*compiler, *shlex.split(flags), f"-Wl,-rpath,{package.parent}"], work, environment)
    return work / "run_bundle"


def prepare(model: Path, device: str, options: argparse.Namespace, work: Path) -> Subject:
    name = f"{model.stem}-{device}"
    inputs = {}
    for index, (key, array) in enumerate(draw_inputs(onnx.load(model), 1, 128).items()):
        inputs[key] = work / f"{name}-{index}.npy"
        np.save(inputs[key], array)
    shapes = [f"--shape={k}={'x'.join(map(str, np.load(v).shape))}" for k, v in inputs.items()]
    table, bundle = (options.out or work) / name, work / f"{name}.bundle"
    if not (table / "table.json").exists():
        threads = ["--threads", options.threads] if options.threads else []
        limits = ["--time-limit", options.time_limit, *threads]
        nputune("tune", model, "--out", table, "--device", device, *limits, *shapes)
    nputune("export", table, "--format", "bundle", "--model", model, "--out", bundle, *shapes)
    return Subject(model, table, bundle, inputs, device)


def run_example(example: Path, subject: Subject, repeat: int) -> ExampleRun:
    words: list[object] = [example, "-e", "-n", repeat, subject.bundle, *subject.inputs.values()]
    text = output_of(words, example.parent, {"PATH": ""})
    found = re.match(r"load: (\S+) ms\nrun: median (\S+) ms, least (\S+) ms \((\w+)\)", text)
    if not found:
        sys.exit(f"the example printed:\n{text}")
    return ExampleRun(float(found[1]), float(found[2]), float(found[3]), found[4])


def run_model(subject: Subject, repeat: int, work: Path) -> Json:
    inputs = [f"--input={name}={path}" for name, path in subject.inputs.items()]
    words = ["--table", subject.table, "--device", subject.device, "--repeat", repeat, *inputs]
    return nputune("run", subject.model, *words, "--output-dir", work / "outputs")


def compare(example: Path, subject: Subject, rounds: int, repeat: int) -> tuple[list[str], bool]:
    work, ours, theirs = example.parent, [], []
    for _ in range(rounds):
        ours.append(run_example(example, subject, repeat))
        theirs.append(run_model(subject, repeat, work))
    same = all(
        np.load(path).tobytes() == (work / f"output-{index}.raw").read_bytes()
        for index, path in enumerate(theirs[-1]["outputs"].values())
    )
    least, peer = min(run.least_ms for run in ours), min(run["min_ms"] for run in theirs)
    medians = min(run.median_ms for run in ours) / min(run["median_ms"] for run in theirs)
    load_ms = statistics.median(run.load_ms for run in ours)
    row = [subject.bundle.stem, f"{subject.bundle.stat().st_size / 1e6:.1f}", f"{load_ms:.1f}"]
    row += [ours[0].source, f"{least:.3f}", f"{peer:.3f}", f"{least / peer:.3f}", f"{medians:.3f}"]
    loads = load_ms < MOST_LOAD_MS or subject.device != "cpu"
    return [*row, "same" if same else "DIFFERENT"], same and loads and least / peer <= MOST_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", help="for this CPU")
    parser.add_argument("--rk3588", type=Path, action="append", default=[], help="an int8 model")
    parser.add_argument("--out", type=Path, help="keeps the tuned folders, and reuses them")
    parser.add_argument("--time-limit", type=float, default=30, help="of each tuning, in seconds")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--repeat", type=int, default=15)
    options = parser.parse_args()
    jobs = [(model, "cpu", options.rounds, options.repeat) for model in options.models]
    jobs += [(model, "rknpu-emu", 1, 1) for model in options.rk3588]
    if not jobs:
        parser.error("give a model")
    rows = [["bundle", "MB", "load ms", "source", "example ms", "run ms", "ratio", "of medians"]]
    rows[0].append("outputs")
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        example = build_example(Path(folder))
        for model, device, rounds, repeat in jobs:
            subject = prepare(model, device, options, Path(folder))
            row, met = compare(example, subject, rounds, repeat)
            rows.append(row)
            passed &= met
    print_table(rows)
    sys.exit(0 if passed else "a target was missed")


if __name__ == "__main__":
    main()
