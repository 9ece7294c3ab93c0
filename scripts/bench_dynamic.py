#!/usr/bin/env python3
"""Tunes models once for a range of shapes, and tests the one bundle that each gives.

bert-small must agree with ONNX Runtime at five lengths. Against a separate tuning of each length,
its hot shapes must be within 5% each, and the others within 20% in the geometric mean.
yolov5n-dynamic must agree with ONNX Runtime at three sizes; it is not timed, so it is tuned
only briefly.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchlib import ROOT, Json, nputune, print_table, run_program
from check_models import TOLERANCE, Arrays, open_reference, relative_error

CHECKED_LENGTHS = [1, 17, 100, 383, 512]
CHECKED_IMAGES = [(320, 320), (384, 640), (640, 640)]
HOT_LIMIT, OTHER_LIMIT = 1.05, 1.2


def make_bundle(model: Path, folder: Path, *options: object) -> tuple[Path, Json]:
    """Tunes MODEL into FOLDER, and returns its bundle and the tuner's summary."""
    summary = nputune("tune", model, "--out", folder, "--dim", "batch=1", *options)
    bundle = folder / "model.bundle"
    words = ["--format", "bundle", "--model", model, "--strict", "--out", bundle]
    run_program("nputune", "export", folder, *words)
    return bundle, summary


def save_inputs(inputs: Arrays, folder: Path) -> list[str]:
    """Returns the options that give them to `nputune run`."""
    words: list[str] = []
    for index, (name, array) in enumerate(inputs.items()):
        path = folder / f"given{index}.npy"
        np.save(path, array)
        words += ["--input", f"{name}={path}"]
    return words


def check(model: Path, bundle: Path, label: str, inputs: Arrays) -> bool:
    words = save_inputs(inputs, bundle.parent)
    result = nputune("run", bundle, *words, "--output-dir", bundle.parent, "--repeat", 1)
    session = open_reference(model)
    error = max(
        relative_error(np.load(result["outputs"][output.name]), np.asarray(expected))
        for output, expected in zip(session.get_outputs(), session.run(None, inputs), strict=True)
    )
    kernels = "specialised" if result["specialised"] else "generic"
    verdict = "ok" if error <= TOLERANCE else "FAILED"
    print(f"{model.name} at {label}, {kernels}: error / range {error:.1e}, {verdict}", flush=True)
    return error <= TOLERANCE


def sentence(length: int) -> Arrays:
    """Random tokens, of which the last quarter is masked."""
    random = np.random.default_rng(length)
    return {
        "input_ids": random.integers(0, 1000, (1, length)),
        "attention_mask": (np.arange(length)[None] < length - length // 4).astype(np.int64),
        "token_type_ids": random.integers(0, 2, (1, length)),
    }


def time_alternately(bundles: list[Path], length: int, rounds: int) -> list[float]:
    """Each bundle's least median time in milliseconds."""
    words = save_inputs(sentence(length), bundles[0].parent)
    words += ["--repeat", str(max(10, 4000 // length))]
    times: list[list[float]] = [[] for _ in bundles]
    for _ in range(rounds):
        for bundle, own in zip(bundles, times, strict=True):
            own.append(nputune("run", bundle, *words)["median_ms"])
    return [min(own) for own in times]


def bench_bert(options: argparse.Namespace, folder: Path) -> bool:
    model = options.models / "bert-small.onnx"
    budget = ["--threads", options.threads]
    budget += ["--trials", options.trials] if options.trials else []
    shapes = ["--dim", "sequence=16..512", "--max-shapes", options.max_shapes]
    bundle, summary = make_bundle(model, folder / "bert", *shapes, *budget)
    print(f"tuned {summary['tasks']} tasks in {summary['elapsed_s']:.0f} s", flush=True)
    right = [check(model, bundle, str(length), sentence(length)) for length in CHECKED_LENGTHS]

    hot = [int(one["serves"].split("=")[1]) for one in summary["shapes"] if not one["generic"]]
    others = [length for length in options.others if length not in hot]
    rows = [["length", "kernels", "one bundle, ms", "tuned alone, ms", "ratio"]]
    ratios: dict[int, float] = {}
    for length in hot + others:
        size = ["--dim", f"sequence={length}"]
        alone, _ = make_bundle(model, folder / f"bert-{length}", *size, *budget)
        ours, theirs = time_alternately([bundle, alone], length, options.rounds)
        ratios[length] = ours / theirs
        kernels = "specialised" if length in hot else "generic"
        rows.append([str(length), kernels, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.3f}"])
    print_table(rows)
    worst = max((ratios[length] for length in hot), default=1.0)
    mean = statistics.geometric_mean([ratios[length] for length in others] or [1.0])
    print(f"worst hot shape: {worst:.3f} (limit {HOT_LIMIT})")
    print(f"geometric mean of the others: {mean:.3f} (limit {OTHER_LIMIT})", flush=True)
    return all(right) and worst <= HOT_LIMIT and mean <= OTHER_LIMIT


def check_yolo(options: argparse.Namespace, folder: Path) -> bool:
    model = options.models / "yolov5n-dynamic.onnx"
    words = ["--dim", "height=320..640:32", "--dim", "width=320..640:32", "--max-shapes", 1]
    words += ["--time-limit", 20, "--threads", options.threads]
    bundle, _ = make_bundle(model, folder / "yolo", *words)
    random = np.random.default_rng(1)
    right = [
        check(model, bundle, f"{h}x{w}", {"images": random.random((1, 3, h, w), np.float32)})
        for h, w in CHECKED_IMAGES
    ]
    return all(right)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, default=ROOT.parent / "shared/models")
    parser.add_argument("--only", choices=["bert", "yolo"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--trials", type=int, help="for each task (default: the tuner's budget)")
    parser.add_argument("--max-shapes", type=int, default=4)
    parser.add_argument("--others", type=int, nargs="*", default=[17, 100, 383], help="to time")
    parser.add_argument("--rounds", type=int, default=5, help="of alternate timing")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        benches = {"bert": bench_bert, "yolo": check_yolo}
        passed = [
            bench(options, Path(folder))
            for name, bench in benches.items()
            if options.only in (None, name)
        ]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
