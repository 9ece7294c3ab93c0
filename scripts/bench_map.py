#!/usr/bin/env python3
"""Measures a YOLOv5's mAP and latency in each precision, with ONNX Runtime's mAP beside ours.

DATA holds images/, labels/ (lines of `class cx cy w h`) and calibration/ (other photos). The folder
given as --out keeps the quantised models, the tuned folders and the detections, and a later run
reuses them. The script exits with 1 if it misses a bound of docs/int8.md.
"""

import argparse
import hashlib
import json
import shutil
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import detection_map
import quantise
import runtime
from benchlib import nputune, ort_session, print_table

PEER, EMULATOR = "onnxruntime", "rknpu-emu"
DEVICES = [PEER, "cpu", EMULATOR]
PRECISIONS = ["float", "per-tensor", "per-channel", "everything", "mixed"]
MOST_FLOAT_GAP = 0.002
MOST_INT8_GAP = {"cpu": 0.01, EMULATOR: 0.015}
MIXED_SAMPLES = 8
MIN_SNR = {"cpu": 13, EMULATOR: 11.1}  # dB; chosen with the mAP of YOLOv5n in view
MOST_MIXED_LOSS = 0.02
LEAST_INT8_SHARE = 0.8
TIMED_ROUNDS, RUNS_IN_A_ROUND = 15, 7

Network = Callable[[NDArray[Any]], NDArray[Any]]
Score = tuple[float, float]


@dataclass(frozen=True)
class Case:
    precision: str
    device: str


def digest(*parts: object) -> str:
    """Names a result by what it was made from. A path stands for its file's content."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.read_bytes() if isinstance(part, Path) else repr(part).encode())
    return hashed.hexdigest()[:12]


class Study:
    """Makes each model, bundle and score when it is first needed, and keeps it in a folder."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.photos = quantise.photos_in(options.data / "images")
        calibration = quantise.photos_in(options.data / "calibration")
        self.folder: Path = options.out / digest(options.model, *calibration)
        self.folder.mkdir(parents=True, exist_ok=True)
        shape = quantise.load_model(options.model, False).graph.input[0].type.tensor_type.shape
        sizes = [axis.dim_value for axis in shape.dim]
        if len(sizes) != 4 or sizes[:2] != [1, 3] or not 0 < sizes[2] == sizes[3]:
            raise quantise.BadInput(f"{options.model}: its input is not one RGB square of set size")
        self.size: int = sizes[3]
        self.labels = [
            detection_map.read_labels(
                options.data / "labels" / f"{photo.stem}.txt", quantise.letterbox(photo, self.size)
            )
            for photo in self.photos
        ]
        if not any(map(len, self.labels)):
            raise quantise.BadInput(f"{options.data / 'labels'}: no labels for these photos")
        self.samples = self.folder / "samples"
        if not (self.samples / f"{calibration[-1].stem}.npy").exists():
            quantise.write_samples(options.data / "calibration", self.samples, self.size)

    def model(self, precision: str) -> Path:
        given = {"float": self.options.model} | {str(path): path for path in self.options.also}
        if precision in given:
            return Path(given[precision])
        recipe = "everything" if precision == "mixed" else precision
        path = self.folder / f"{recipe}.onnx"
        if not path.exists():
            choices = {"per_channel": recipe == "per-channel", "float_tail": recipe != "everything"}
            quantise.quantise(self.options.model, path, self.samples, float_nodes=(), **choices)
        return path

    def few_samples(self) -> Path:
        folder = self.folder / "few-samples"
        folder.mkdir(exist_ok=True)
        for sample in sorted(self.samples.glob("*.npy"))[:MIXED_SAMPLES]:
            shutil.copy(sample, folder)
        return folder

    def tuned(self, case: Case) -> Path:
        model = self.model(case.precision)
        words: list[object] = ["--device", case.device, "--time-limit", self.options.time_limit]
        if case == Case("float", EMULATOR):
            words += ["--precision", "fp16"]
        limit = ""
        if case.precision == "mixed":
            min_snr = self.options.min_snr or MIN_SNR[case.device]
            words += ["--reference", self.options.model, "--inputs", self.few_samples()]
            words += ["--min-snr", min_snr]
            limit = f"-{min_snr:g}dB"
        tuned = self.folder / f"{model.stem}-{digest(model)}{limit}-{case.device}"
        if not (tuned / "table.json").exists():
            print(f"tuning {tuned}", file=sys.stderr)
            nputune("tune", model, "--out", tuned, *words)
            if limit:  # Choosing precisions took the time; going on tunes the kernels.
                nputune("tune", model, "--out", tuned, *words)
        return tuned

    def bundle(self, case: Case) -> Path:
        model, tuned = self.model(case.precision), self.tuned(case)
        bundle = tuned / "model.bundle"
        nputune("export", tuned, "--format", "bundle", "--model", model, "--out", bundle)
        return bundle

    def score(self, case: Case) -> Score:
        """Finds the mAP. Detections are reused only if the code that computed them is the same."""
        is_peer = case.device == PEER
        path = self.model(case.precision) if is_peer else self.bundle(case)
        engine = onnxruntime.__version__ if is_peer else runtime.LIBRARY
        decoders = [Path(str(module.__file__)) for module in (detection_map, quantise)]
        kept = self.folder / f"detections-{digest(path, engine, *decoders, *self.photos)}.npz"
        if not kept.exists():
            with open_network(path, case.device) as network:
                boxed = (quantise.letterbox(photo, self.size) for photo in self.photos)
                found = [detection_map.detect(network(each.tensor), each) for each in boxed]
            np.savez(kept.with_suffix(".new.npz"), *found)
            kept.with_suffix(".new.npz").replace(kept)
        with np.load(kept) as saved:
            return detection_map.mean_average_precision(list(saved.values()), self.labels)


@contextmanager
def open_network(path: Path, device: str) -> Iterator[Network]:
    """Loads a model or a bundle for its outputs alone, on one thread, to suit a busy machine."""
    if device == PEER:
        session = ort_session(path.read_bytes(), 1)
        yield lambda values: session.run(None, {session.get_inputs()[0].name: values})[0]
    else:
        flags = runtime.NO_PINNING | (runtime.EMULATE if device == EMULATOR else 0)
        with runtime.Bundle(path, flags, 1) as bundle:
            yield bundle.run


def latencies(study: Study, cases: list[Case]) -> dict[Case, str]:
    """The least of each case's medians over rounds in turn. An emulated time needs one run."""
    values = quantise.letterbox(study.photos[0], study.size).tensor
    with ExitStack() as stack:
        bundles, least = {}, {}
        for case in cases:
            flags = runtime.EMULATE if case.device == EMULATOR else 0
            bundles[case] = stack.enter_context(runtime.Bundle(study.bundle(case), flags))
            first_ms = bundles[case].time_ms(values)
            least[case] = first_ms if case.device == EMULATOR else float("inf")
        for case in [case for case in cases if case.device != EMULATOR] * TIMED_ROUNDS:
            times = [bundles[case].time_ms(values) for _ in range(RUNS_IN_A_ROUND)]
            least[case] = min(least[case], statistics.median(times))
        return {case: f"{least[case]:.1f} {bundles[case].time_source()}" for case in cases}


def int8_share(study: Study, case: Case) -> float:
    """Prints what a mixed case moved, and returns the share of its MACs that is still in int8."""
    choice = json.loads((study.tuned(case) / "table.json").read_text())["plan"]["mixed"]
    share = float(choice["int8_mac_share"])
    print(
        f"mixed on {case.device}: {len(choice['layers'])} layers moved, "
        f"{share:.1%} of MACs in int8, {choice['snr_db']:.1f} dB"
    )
    return share


def misses(scores: dict[Case, Score]) -> Iterator[str]:
    for case, score in scores.items():
        if case.precision == "mixed":
            floats = scores.get(Case("float", PEER))
            if floats and floats[0] - score[0] > MOST_MIXED_LOSS:
                yield f"mixed on {case.device} is {floats[0] - score[0]:.4f} below float"
        elif case.device != PEER and (peer := scores.get(Case(case.precision, PEER))):
            most = MOST_FLOAT_GAP if case.precision == "float" else MOST_INT8_GAP[case.device]
            gap = max(abs(ours - theirs) for ours, theirs in zip(score, peer, strict=True))
            if gap > most:
                yield f"{case.precision} on {case.device} is {gap:.4f} from ONNX Runtime"


def print_grid(title: str, cells: dict[Case, str]) -> None:
    devices = list(dict.fromkeys(case.device for case in cells))
    rows = [[title, *devices]]
    for precision in dict.fromkeys(case.precision for case in cells):
        rows.append([precision, *(cells.get(Case(precision, each), "") for each in devices)])
    print_table(rows)
    print()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="in float")
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", choices=["map", "latency"], help="latency needs a quiet machine")
    parser.add_argument("--precisions", nargs="*", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--devices", nargs="+", choices=DEVICES, default=DEVICES)
    parser.add_argument("--also", type=Path, nargs="+", default=[], help="int8 files of your own")
    parser.add_argument("--min-snr", type=float, help=f"for mixed precision (default: {MIN_SNR})")
    parser.add_argument("--time-limit", type=float, default=20, help="of each tuning, in seconds")
    return parser.parse_args()


def compare(options: argparse.Namespace) -> list[str]:
    """Prints the tables, and returns the targets that were missed."""
    study, scores = Study(options), {}
    cases = [
        Case(precision, device)
        for precision in [*options.precisions, *map(str, options.also)]
        for device in options.devices
        if (precision, device) != ("mixed", PEER)
    ]
    if options.only != "latency":
        for case in cases:
            scores[case] = study.score(case)
            print(f"{case.precision} on {case.device}: {scores[case][0]:.4f}", file=sys.stderr)
        cells = {case: f"{loose:.4f} / {strict:.4f}" for case, (loose, strict) in scores.items()}
        print_grid("mAP@0.5 / mAP@0.5:0.95", cells)
    if options.only != "map":
        print_grid("ms", latencies(study, [case for case in cases if case.device != PEER]))
    return list(misses(scores)) + [
        f"mixed on {case.device} has under {LEAST_INT8_SHARE:.0%} of its MACs in int8"
        for case in cases
        if case.precision == "mixed" and int8_share(study, case) < LEAST_INT8_SHARE
    ]


def main() -> int:
    try:
        missed = compare(parse_arguments())
    except (quantise.BadInput, OSError) as error:
        print(f"bench_map.py: {error}", file=sys.stderr)
        return 2
    for miss in missed:
        print(f"missed: {miss}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
