"""Logging the steps' values in bulk, so that no step waits for the device."""

import time
from collections import defaultdict
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor

from eksr.errors import TrainingError
from eksr.progress import progress

REMEDY = (
    "Try a lower optimizer.lr (detector.optimizer.lr or guide.optimizer.lr for those stages) in a "
    "new run_dir. For an SR network, init_weights= starts it from this run."
)


def is_multiple_or_last(step: int, every: int, trainer: Trainer) -> bool:
    return step % every == 0 or step == trainer.max_steps


def log_row(trainer: Trainer, row: dict[str, float]) -> None:
    for logger in trainer.loggers:
        logger.log_metrics(row, step=trainer.global_step)


def _clocks() -> dict[str, float]:
    return {"seconds_per_step": time.perf_counter(), "cpu_seconds_per_step": time.process_time()}


class TrainingLog(Callback):
    """Every `every` steps, logs each loss's mean over the steps that had it, and checks them.

    Every `shares_every` steps, or never for 0, it asks for each term's share of the gradient.
    """

    def __init__(self, *, every: int, shares_every: int, title: str) -> None:
        self.every = every
        self.shares_every = shares_every
        self.title = title
        self._losses: dict[str, dict[int, Tensor]] = defaultdict(dict)
        self._latest: dict[str, Any] = {}

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._last_flush = trainer.global_step, _clocks()
        self._bar = progress(
            description=self.title,
            total=trainer.max_steps,
            initial=trainer.global_step,
            unit="step",
            disable=not trainer.is_global_zero,
        )

    def on_train_batch_start(self, trainer: Trainer, module: Any, *_: Any) -> None:
        measured = any(name.startswith("gradient_share/") for name in self._latest)
        due = self.shares_every and is_multiple_or_last(module.step, self.shares_every, trainer)
        if due and not measured:
            module.measure_shares = True

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        for name, value in outputs.items():
            if name.startswith("loss/"):
                self._losses[name][trainer.global_step] = value
            else:
                self._latest[name] = value
        self._bar.update()
        if is_multiple_or_last(trainer.global_step, self.every, trainer):
            self._flush(trainer, module)

    def teardown(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._close_bar()

    def on_exception(self, trainer: Trainer, *_: Any) -> None:
        self._close_bar()

    def _close_bar(self) -> None:
        if hasattr(self, "_bar"):
            self._bar.close()

    def _flush(self, trainer: Trainer, module: Any) -> None:
        values = {name: torch.stack(list(steps.values())) for name, steps in self._losses.items()}
        self._check_finite(values)
        means = trainer.strategy.reduce(torch.stack([each.mean() for each in values.values()]))
        row = dict(zip(values, means.tolist(), strict=True))
        self._bar.set_postfix_str(f"loss {sum(row.values()):.4g}", refresh=False)
        (step, then), now = self._last_flush, _clocks()
        self._last_flush = trainer.global_step, now
        row |= {name: (now[name] - then[name]) / (trainer.global_step - step) for name in now}
        latest = self._latest | module.readings()
        log_row(trainer, row | {name: float(value) for name, value in latest.items()})
        self._losses.clear()
        self._latest.clear()

    def _check_finite(self, values: dict[str, Tensor]) -> None:
        failures = [
            (step, name, value)
            for name, each in values.items()
            if not each.isfinite().all()
            for step, value in zip(self._losses[name], each, strict=True)
            if not value.isfinite()
        ]
        if failures:
            step, name, value = min(failures, key=lambda failure: failure[0])
            raise TrainingError(
                f"{name} is not finite ({value.item()}) at step {step}. No checkpoint was "
                f"written since. {REMEDY}"
            )
