#!/usr/bin/env python3
"""Tests the RK3588 model against published timings, and prints Markdown tables."""

import argparse
import csv
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from benchlib import ROOT, nputune, print_table, run_program

Row = dict[str, str]
Boards = dict[str, list[list[Row]]]
SHIPPED = ROOT / "hw/descriptions/rk3588.json"
OF_THE_BOARD = ("clock_ratio", "shared_dram_gbps", "layer_us")
NOT_THE_LAYER = ("name", "time_us", "vendor_cycles")
ROUNDS = 3  # over the boards, since one calibration moves the silicon's constants little
PEAK_DRAM_GBPS = 33.8  # 64 bits, twice a cycle, at 2112 MHz
WHOLE_JOB, NOTES_JOB = 4095, 64  # tiles
ORK_DEEPEST, ORK_USUAL_SLICE, ORK_SCHEDULED_SLICES = 4096, 1024, (512, 1024)

# Where the fit of the shipped constants starts: a round figure for each.
ESTIMATES: dict[str, float] = {
    "clock_ratio": 1, "outputs_per_cycle": 8, "table_bytes_per_cycle": 4,
    "fp16_table_stall_share": 0.2, "read_bytes_per_cycle": 16, "write_bytes_per_cycle": 16,
    "shared_dram_gbps": 20, "dram_write_cost": 1, "turnaround_share": 0.1,
    "unhidden_share": 0.5, "task_cycles": 300, "layer_us": 20, "join_us": 10,
}  # fmt: skip


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(rows: list[Row], path: Path) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def macs_and_bytes(row: Row) -> tuple[int, int]:
    names = "batch in_c in_h in_w out_c kh kw stride pad groups"
    batch, in_c, h, w, out_c, kh, kw, stride, pad, groups = (int(row[n]) for n in names.split())
    pixels = batch * ((h + 2 * pad - kh) // stride + 1) * ((w + 2 * pad - kw) // stride + 1)
    weights = out_c * kh * kw * in_c // groups
    elements = batch * in_c * h * w + pixels * out_c + weights
    return pixels * weights, elements * (1 if row["dtype"] == "int8" else 2)


def merged_layers(path: Path) -> list[Row]:
    """Each distinct layer with its median time, by MACs, and without the vendor's estimate."""
    times: dict[tuple[tuple[str, str], ...], list[float]] = {}
    for row in read_rows(path):
        layer = tuple(item for item in row.items() if item[0] not in NOT_THE_LAYER)
        times.setdefault(layer, []).append(float(row["time_us"]))
    rows = [
        {"name": f"layer{index}", **dict(layer), "time_us": str(np.median(values))}
        for index, (layer, values) in enumerate(times.items())
    ]
    return sorted(rows, key=lambda row: macs_and_bytes(row)[0])


def split(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    count = min(8, len(rows) // 2)
    chosen = {round(place) for place in np.linspace(0, len(rows) - 1, count)}
    return [rows[i] for i in sorted(chosen)], [r for i, r in enumerate(rows) if i not in chosen]


def calibrate(rows: list[Row], hardware: object, out: Path) -> Path:
    nputune("calibrate", write_rows(rows, out.with_suffix(".csv")), "--hw", hardware, "--out", out)
    return out


def model_errors(rows: list[Row], hardware: object, work: Path) -> list[float]:
    known, unknown = split(rows)
    fitted = calibrate(known, hardware, work / "fitted.json")
    blind = write_rows([{**row, "time_us": ""} for row in unknown], work / "unknown.csv")
    predictions = nputune("predict", blind, "--hw", fitted)["rows"]
    pairs = zip(predictions, unknown, strict=True)
    return [abs(guess["predicted_us"] / float(row["time_us"]) - 1) for guess, row in pairs]


def roofline_errors(rows: list[Row], combine: Callable[[list[float]], float]) -> list[float]:
    """A MAC rate, a bandwidth and an offset, fitted to the same layers from several starts."""

    def ratios(logs: list[float], layers: list[Row]) -> list[float]:
        rate, bandwidth, offset = np.exp(logs)
        work = [(*macs_and_bytes(row), float(row["time_us"])) for row in layers]
        return [(combine([macs / rate, size / bandwidth]) + offset) / us for macs, size, us in work]

    known, unknown = split(rows)
    fits = [
        least_squares(lambda logs: np.log(ratios(logs, known)), np.log([rate, bandwidth, 20]))
        for rate in (2e5, 1e6, 3e6)
        for bandwidth in (2e3, 1e4)
    ]
    return [abs(ratio - 1) for ratio in ratios(min(fits, key=lambda fit: fit.cost).x, unknown)]


def describe(constants: dict[str, float], path: Path) -> Path:
    description = json.loads(SHIPPED.read_text())
    description["rknpu"].update(constants)
    path.write_text(json.dumps(description))
    return path


def fit_boards(boards: Boards, work: Path) -> dict[str, float]:
    """The estimates, calibrated on each board in turn, the largest last. Only the chip's constants
    pass from one board to the next."""
    constants = dict(ESTIMATES)
    pooled = [[row for table in tables for row in table] for tables in boards.values()]
    for rows in sorted(pooled, key=len) * ROUNDS:
        constants.update({name: ESTIMATES[name] for name in OF_THE_BOARD})
        start = describe(constants, work / "start.json")
        fitted = json.loads(calibrate(rows, start, work / "board.json").read_text())["rknpu"]
        constants = {name: float(f"{fitted[name]:.3g}") for name in ESTIMATES}
    return {**constants, "shared_dram_gbps": min(constants["shared_dram_gbps"], PEAK_DRAM_GBPS)}


def report_constants(boards: Boards, work: Path) -> None:
    shipped = json.loads(SHIPPED.read_text())["rknpu"]
    fitted = fit_boards(boards, work)
    rows = [[name, f"{shipped[name]:g}", f"{value:g}"] for name, value in fitted.items()]
    print_table([["Constant", "Shipped", "Fitted now"], *rows])
    print()


def read_boards(measured: Path) -> Boards:
    boards: Boards = {}
    for path in sorted(measured.glob("*.csv")):
        boards.setdefault(path.name.split("-")[0], []).append(merged_layers(path))
    return boards


def report_layers(boards: Boards, work: Path) -> None:
    errors: dict[str, list[list[float]]] = {}
    for board, tables in boards.items():
        others = {name: boards[name] for name in boards if name != board}
        without = describe(fit_boards(others, work), work / "without.json")
        errors[board] = [
            [error for rows in tables for error in model_errors(rows, "rk3588", work)],
            [error for rows in tables for error in model_errors(rows, without, work)],
            [error for rows in tables for error in roofline_errors(rows, max)],
            [error for rows in tables for error in roofline_errors(rows, sum)],
        ]
    errors["All"] = [[e for board in errors.values() for e in board[i]] for i in range(4)]
    table = [
        ["Board", "Predictions", "Shipped", "Board left out", "Roofline, max", "Roofline, sum"]
    ]
    for board, columns in errors.items():
        cells = [f"{np.median(c):.1%} / {np.percentile(c, 90):.1%}" for c in columns]
        table.append([board, str(len(columns[0])), *cells])
    print("Median error / 90th percentile\n")
    print_table(table)


def build_tiling_program() -> None:
    libraries = [f"build/{d}/libnputune_{d}.a" for d in ("costmodel", "kernels", "hw", "base")]
    command = ["cc", "-O2", "-I.", "-o", "build/bench_npu_tiling", "scripts/bench_npu_tiling.c"]
    subprocess.run([*command, *libraries, "-lisl", "-lcjson", "-lm"], cwd=ROOT, check=True)


def tiles(row: Row, knobs: Row) -> list[object]:
    """Rows, slice and kernels of a tile, and tiles in a job. What a row omits is as ork-driver has
    it: unsliced tiles fill under 64 KiB and share a job, while sliced ones are submitted singly."""
    kernels = knobs.get("nt", row["n"])
    size = int(knobs.get("kt", "full").replace("full", row["k"]))
    if "kt" not in knobs and size > ORK_DEEPEST:
        size = ORK_USUAL_SLICE
    if "mt" in knobs:
        return [knobs["mt"], size, kernels, NOTES_JOB if row["source_id"] == "notes" else WHOLE_JOB]
    if size == int(row["k"]):
        return [2 ** int(np.log2(65536 // size)) - 1, size, kernels, WHOLE_JOB]
    banks = 8 if size in ORK_SCHEDULED_SLICES else 1
    return [banks * 32768 // size, size, kernels, 1]


def tiling_us(row: Row, variant: str) -> float:
    knobs = {**row, **dict(word.split("=") for word in variant.split())}
    hardware, cores = ("rk3588-rocket", 1) if row["source_id"] == "notes" else ("rk3588", 3)
    sums = "npu" if "accumulated on NPU" in row["what_was_timed"] else "cpu"
    shape = [row["dtype"], sums, row["m"], row["k"], row["n"]]
    conditions = [knobs["cores"] or cores, knobs["npu_mhz"] or 1000]
    return float(run_program("bench_npu_tiling", hardware, *shape, *tiles(row, knobs), *conditions))


def reason_to_leave_out(row: Row, speedup: float) -> str:
    if 1 / 1.05 <= speedup <= 1.05:
        return "left out: within 5%"
    if not (row["m"] and row["n"]):
        return "left out: no shape"
    return "" if "=" in row["variant_a"] else "left out: no tiling given"


def report_pairs(path: Path) -> None:
    build_tiling_program()
    table = [["Shape", "A", "B", "Measured A/B", "Predicted A/B", "Verdict"]]
    verdicts: list[tuple[bool, bool]] = []
    for row in read_rows(path):
        speedup = sum(float(row[f"speedup_b_over_a_{end}"]) for end in ("low", "high")) / 2
        variants = row["variant_a"], row["variant_b"]
        verdict, predicted = reason_to_leave_out(row, speedup), ""
        if not verdict:
            ratio = tiling_us(row, variants[0]) / tiling_us(row, variants[1])
            right = (ratio - 1) * (speedup - 1) > 0
            verdicts.append((right, speedup < 1))
            verdict, predicted = "right" if right else "MISS", f"{ratio:.2f}"
        shape = "x".join(row[name] or "?" for name in "mkn")
        table.append([f"{row['dtype']} {shape}", *variants, f"{speedup:.2f}", predicted, verdict])
    print_table(table)
    a_wins = [right for right, a_won in verdicts if a_won]
    print(f"\nThe faster side in {sum(right for right, _ in verdicts)} of {len(verdicts)} rows,")
    print(f"and in {sum(a_wins)} of the {len(a_wins)} where A wins.\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", type=Path, help="a folder with measured/ and tiling-pairs.csv")
    timings = parser.parse_args().timings
    report_pairs(timings / "tiling-pairs.csv")
    boards = read_boards(timings / "measured")
    with tempfile.TemporaryDirectory() as work:
        report_constants(boards, Path(work))
        report_layers(boards, Path(work))


if __name__ == "__main__":
    main()
