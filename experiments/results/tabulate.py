"""Write a sweep's scores as CSV, one line a run: python tabulate.py SWEEP RUNS > SWEEP.csv"""

import argparse
import csv
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from eksr.metrics.results import BASELINES
from eksr.report.runs import Run, find_runs

DECIMALS = {"psnr": 3, "lpips": 4, "ap": 2, "ap50": 2, "false_alarms": 3}


def cpu_seconds(run: Run) -> int:
    """Of the main training alone, without the stages that it shares with other runs."""
    rows = csv.DictReader((run.folder / "metrics.csv").read_text(encoding="utf-8").splitlines())
    logged = [(int(row["step"]), row["cpu_seconds_per_step"]) for row in rows]
    means = [(0, 0.0), *((step, float(mean)) for step, mean in logged if mean)]
    return round(sum((end - start) * mean for (start, _), (end, mean) in pairwise(means)))


def scores(run: Run, name: str) -> list[float | None]:
    metrics = run.result["inputs"][name]["metrics"]
    return [round(metrics[key], n) if key in metrics else None for key, n in DECIMALS.items()]


def lines(runs: Sequence[Run]) -> Iterator[list]:
    yield ["input", "seed", *DECIMALS, "train_cpu_seconds"]
    shown = set()
    for run in runs:
        for name in BASELINES:
            # A row with another scale or another detector brings a baseline of its own.
            identity = run.result["inputs"][name]["judge"], name == "hr" or run.setting["scale"]
            if (name, identity) not in shown:
                is_first = name not in (other for other, _ in shown)
                label = name if is_first else f"{name} for {run.setting['row']}"
                yield [label, None, *scores(run, name), None]
                shown.add((name, identity))
    for run in runs:
        yield [run.setting["row"], run.setting["seed"], *scores(run, "sr"), cpu_seconds(run)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep")
    parser.add_argument("runs", type=Path)
    given = parser.parse_args(arguments)
    found, _ = find_runs([given.runs])
    runs = [run for run in found if run.setting.get("sweep") == given.sweep]
    runs.sort(key=lambda run: [run.setting[key] for key in ("scale", "protocol", "row", "seed")])
    if not runs:
        parser.error(f"{given.runs} holds no finished run of {given.sweep}.")
    if len({(run.setting["row"], run.setting["seed"]) for run in runs}) < len(runs):
        parser.error(f"{given.runs} holds a row twice. Keep trials in a run_dir of their own.")
    csv.writer(sys.stdout, lineterminator="\n").writerows(lines(runs))


if __name__ == "__main__":
    main()
