#!/usr/bin/env python3
"""The dma-npu target on its simulator. Every kernel time here is emulated.

  walk       what tiling, reuse and pipelining each add to a naive tile of the layer
  changes    the layer's winner with half the SRAM, and with four times the DMA latency
  workloads  tunes each list: failed trials, and the model's bytes and cycles beside the simulator's
  model      tunes and runs an int8 model, and compares its outputs with the CPU's

Exits with 1 if a target is missed.
"""

import argparse
import csv
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchlib import ROOT, Json, nputune, print_table

CHIP = ROOT / "hw/descriptions/npu-256.json"
SCRATCH = tempfile.TemporaryDirectory()
LEAST_SPEED_UP = 10
LEAST_BUSY = 0.95
MOST_MEDIAN_ERROR = 0.03

TILE_KNOBS = ["groups", "out_channels", "in_channels", "kernel_rows", "columns", "rows", "spread"]
NAIVE = {"out_channels": 32, "in_channels": 16, "columns": 1, "rows": 1, "keep": "none", "depth": 1}
CHANGES = [
    ("half the SRAM", "chip", "sram_bytes", 0.5),
    ("4 x the latency", "dma", "latency_cycles", 4),
]


@dataclass(frozen=True)
class Tuned:
    folder: Path
    summary: Json
    table: Json
    trials: list[dict[str, str]]


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


def saved(content: Json) -> Path:
    path = new_folder() / "copy.json"
    path.write_text(json.dumps(content))
    return path


@cache
def tune(workload: Path, chip: Path = CHIP, device: str = "dma-sim") -> Tuned:
    out = new_folder()
    summary = nputune("tune", workload, "--out", out, "--device", device, "--hw", chip)
    with (out / "report.csv").open(newline="") as report:
        trials = list(csv.DictReader(report))
    return Tuned(out, summary, json.loads((out / "table.json").read_text()), trials)


def simulated_us(table: Json, config: Json) -> float:
    """Checks and times one point of the table's first entry."""
    edited = table | {"entries": [table["entries"][0] | {"config": config}]}
    del edited["checksum"]
    return float(nputune("time", saved(edited), "--device", "dma-sim")["entries"][0]["time_us"])


def describe(config: Json) -> str:
    return " ".join(f"{knob}={value}" for knob, value in config.items())


def show_walk(layer: Path) -> bool:
    table = tune(layer, CHIP).table
    entry, mhz = table["entries"][0], json.loads(CHIP.read_text())["chip"]["mhz"]
    winner = entry["config"]
    stages: dict[str, Json] = {
        "naive": NAIVE,
        "tiling": {knob: winner[knob] for knob in TILE_KNOBS},
        "reuse": {"keep": "weights" if winner["keep"] == "none" else winner["keep"]},
        "pipelining": {"depth": winner["depth"]},
        "tuned": winner,
    }
    rows = [["stage", "point", "cycles", "gain", "MACs busy"]]
    config = winner
    times: list[float] = []
    for stage, knobs in stages.items():
        config = config | knobs
        times.append(simulated_us(table, config))
        gain = f"{times[-2] / times[-1]:.2f}" if len(times) > 1 else ""
        busy = f"{entry['peak_us'] / times[-1]:.1%}"
        rows.append([stage, describe(config), f"{times[-1] * mhz:,.0f}", gain, busy])
    print_table(rows)
    print(f"The winner is {times[0] / times[-1]:.1f} times as fast as the naive tile.")
    return times[0] >= LEAST_SPEED_UP * times[-1] and entry["peak_us"] >= LEAST_BUSY * times[-1]


def changed_chips() -> dict[str, Path]:
    chips = {}
    for name, section, field, factor in CHANGES:
        chip = json.loads(CHIP.read_text())
        chip[section][field] = int(chip[section][field] * factor)
        chips[name] = saved(chip)
    return chips


def show_changed_picks(workload: Path) -> None:
    usual = tune(workload, CHIP, "none").table["entries"]
    for name, chip in changed_chips().items():
        entries = tune(workload, chip, "none").table["entries"]
        moved = sum(a["config"] != b["config"] for a, b in zip(usual, entries, strict=True))
        print(f"{workload.stem}: {name} changes {moved} of {len(usual)} predicted winners")


def show_changes(layer: Path) -> bool:
    chips = {"npu-256": CHIP} | changed_chips()
    winners = {name: tune(layer, chip).table["entries"][0] for name, chip in chips.items()}
    rows = [[name, describe(won["config"]), f"{won['time_us']}"] for name, won in winners.items()]
    print_table([["chip", "winner", "us"], *rows])
    return all(row[1] != rows[0][1] for row in rows[1:])


def show_workloads(workloads: list[Path]) -> bool:
    rows = [["workload", "tasks", "trials", "failed", "bytes equal", "median error", "worst"]]
    rows[0] += ["emulated ms", "MACs busy", "wall s"]
    met = True
    for workload in workloads:
        tuned = tune(workload)
        entries = tuned.table["entries"]
        good = [trial for trial in tuned.trials if trial["outcome"] == "ok"]
        equal = sum(
            all(trial[name] == trial[f"model_{name}"] for name in ("read_bytes", "written_bytes"))
            for trial in good
        )
        errors = [abs(float(trial["model_cycles"]) / float(trial["cycles"]) - 1) for trial in good]
        time_us = sum(entry["count"] * entry["time_us"] for entry in entries)
        peak_us = sum(entry["count"] * entry["peak_us"] for entry in entries)
        with workload.open(newline="") as listed:
            names = {row["name"] for row in csv.DictReader(listed)}
        met &= names == {name for entry in entries for name in entry["names"]}
        met &= equal == len(tuned.trials) and statistics.median(errors) <= MOST_MEDIAN_ERROR
        counts = [len(entries), len(tuned.trials), len(tuned.trials) - len(good), equal]
        row = [workload.stem, *map(str, counts), f"{statistics.median(errors):.2%}"]
        row += [f"{max(errors):.2%}", f"{time_us / 1e3:.2f}", f"{peak_us / time_us:.1%}"]
        rows.append([*row, f"{tuned.summary['elapsed_s']:.0f}"])
    print_table(rows)
    for workload in workloads:
        show_changed_picks(workload)
    return met


def show_model(model: Path) -> bool:
    options = ["--device", "dma-sim", "--table", tune(model).folder, "--strict"]
    ours = nputune("run", model, "--output-dir", new_folder(), *options)
    cpu = nputune("run", model, "--output-dir", new_folder(), "--repeat", 1)
    same = all(
        Path(path).read_bytes() == Path(cpu["outputs"][name]).read_bytes()
        for name, path in ours["outputs"].items()
    )
    targets = [step["target"] for step in ours["steps"] if step["kind"] == "dense"]
    print(f"{model.name}: {targets.count('dma-npu')} of {len(targets)} layers on the NPU,", end=" ")
    print(f"{ours['median_ms']} ms emulated; outputs {'equal' if same else 'unlike'} the CPU's")
    return same


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", type=Path, nargs="*", help="operator lists")
    parser.add_argument("--layer", type=Path, help="a list of one layer, for walk and changes")
    parser.add_argument("--model", type=Path, help="an int8 ONNX model")
    given = parser.parse_args()
    met = [show_walk(given.layer), show_changes(given.layer)] if given.layer else []
    met += [show_workloads(given.workloads)] if given.workloads else []
    met += [show_model(given.model)] if given.model else []
    if not met:
        parser.error("give operator lists, --layer or --model")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
