#!/usr/bin/env python3
"""Sets a model tuned with the default budget beside the same model tuned with ten times the trials.

Each tuning starts with no compiled modules and no feedback. The default strategy stops when it
expects no gain, so the long tuning goes on with `--strategy model` until it has made its trials.
That one stops near a task's lower bound; if all tasks get there, `random` makes the rest.
"""

import argparse
import math
import os
import shutil
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from benchlib import nputune, print_table


@dataclass
class Tuning:
    model: Path
    folder: Path
    threads: int
    tasks: int = 0
    trials: int = 0
    seconds: float = 0
    times_ms: list[float] = field(default_factory=list)

    def tune(self, *options: object) -> int:
        """Goes on tuning, and returns the number of new trials."""
        common = ["--out", self.folder, "--threads", self.threads, "--no-feedback-cache"]
        start = time.perf_counter()
        summary = nputune("tune", self.model, *common, *options)
        self.seconds += time.perf_counter() - start
        self.tasks = summary["tasks"]
        self.trials += summary["measured"]
        return int(summary["measured"])

    def tune_until(self, trials: int, tasks: int) -> None:
        """Makes that many trials, unless every task is exhausted."""
        each = math.ceil(trials / tasks)
        self.tune("--trials", each)
        for strategy in ("model", "random"):
            limit = each
            while self.trials < trials:
                made = self.tune("--trials", limit, "--strategy", strategy)
                if not made and limit > each:
                    break
                limit += math.ceil((trials - self.trials) / tasks)

    def run(self, repeat: int) -> None:
        result = nputune("run", self.model, "--table", self.folder, "--repeat", repeat)
        self.times_ms.append(result["median_ms"])

    def row(self, name: str) -> list[str]:
        median_ms = statistics.median(self.times_ms)
        return [name, str(self.trials), f"{self.seconds:.1f}", f"{median_ms:.3f}"]


def compare(arguments: argparse.Namespace, scratch: Path) -> None:
    os.environ["XDG_CACHE_HOME"] = str(scratch)
    modules = scratch / "nputune/modules"
    nputune("run", arguments.model, "--repeat", 1)  # probes the machine, which neither pays for
    short = Tuning(arguments.model, scratch / "short", arguments.threads)
    long = Tuning(arguments.model, scratch / "long", arguments.threads)
    shutil.rmtree(modules)
    short.tune()
    shutil.rmtree(modules)
    long.tune_until(arguments.factor * short.trials, short.tasks)
    for turn in range(arguments.rounds):
        for tuning in (long, short) if turn % 2 else (short, long):
            tuning.run(arguments.repeat)

    header = ["Budget", "Trials", "Tuning, s", "Model, ms"]
    print_table([header, short.row("default"), long.row(f"{arguments.factor} times")])
    ratios = [a / b for a, b in zip(short.times_ms, long.times_ms, strict=True)]
    print(
        f"\nThe long tuning made {long.trials / short.trials:.1f} times the trials"
        f" in {long.seconds / short.seconds:.1f} times the time."
        f"\nThe default's table takes {statistics.median(ratios):.3f} times as long as its table"
        f" (median of {len(ratios)} rounds, from {min(ratios):.3f} to {max(ratios):.3f})."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, default=1, help="of the kernels")
    parser.add_argument("--factor", type=int, default=10, help="of the long tuning's trials")
    parser.add_argument("--rounds", type=int, default=15, help="in which each table runs once")
    parser.add_argument("--repeat", type=int, default=20, help="inferences in a run")
    with tempfile.TemporaryDirectory() as scratch:
        compare(parser.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()
