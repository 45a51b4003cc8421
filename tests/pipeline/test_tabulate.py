"""The script behind experiments/results/."""

import csv
import time
from pathlib import Path

import pytest

from eksr.cli import main
from experiments.results import tabulate
from tests.pipeline.support import DETECTOR, TINY, result

SWEEP = ["train", "-m", *TINY, *DETECTOR, "sweep_name=tried", "row_name=eks", "run_dir=sweep"]


def test_each_run_is_a_line_under_baselines_that_stand_once(capsys):
    assert main([*SWEEP, "seed=1,0"]) == 0
    assert main([*SWEEP, "scale=2", "row_name=halved"]) == 0
    assert main([*SWEEP, "sweep_name=another"]) == 0
    capsys.readouterr()
    tabulate.main(["tried", "sweep"])
    lines = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [(line["input"], line["seed"]) for line in lines] == [
        *(("hr", ""), ("bicubic", ""), ("bicubic for eks", "")),
        *(("halved", "0"), ("eks", "0"), ("eks", "1")),
    ]
    [halved] = Path("sweep").glob("*_x2_*")
    assert float(lines[3]["psnr"]) == pytest.approx(result(halved)["metrics"]["psnr"], abs=5e-4)

    assert main([*SWEEP, "steps=2"]) == 0
    with pytest.raises(SystemExit):
        tabulate.main(["tried", "sweep"])
    assert "holds a row twice" in capsys.readouterr().err


def test_cpu_seconds_cover_uneven_stretches_of_steps(train, monkeypatch):
    readings = iter([100, 104, 112, 118])  # At the start, and after steps 4, 8 and 10.
    monkeypatch.setattr(time, "process_time", lambda: next(readings))
    run = train("run", "steps=10", "trainer.log_every=4", "trainer.validate_every=3")
    assert tabulate.cpu_seconds(tabulate.Run(run, result(run))) == 18
