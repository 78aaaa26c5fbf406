"""Trains the demo's Autoformers on generated booking curves. Needs neuralforecast 3.3.0."""

from pathlib import Path

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MSE
from neuralforecast.models import Autoformer

DAYS_BEFORE = np.arange(89, -1, -1)


def curves(peak: int, seats: int) -> pd.DataFrame:
    """Departures whose bookings are densest `peak` days ahead."""
    rng = np.random.default_rng(peak)
    shape = np.exp(-abs(DAYS_BEFORE - peak) / 18)
    rates = [seats * rng.gamma(8, 1 / 8) * shape / shape.sum() for _ in range(200)]
    days = pd.date_range("2026-01-01", periods=len(DAYS_BEFORE))
    frames = [
        pd.DataFrame({"unique_id": index, "ds": days, "y": rng.poisson(rate).astype(float)})
        for index, rate in enumerate(rates)
    ]
    return pd.concat(frames)


def train(name: str, peak: int, seats: int, steps: int) -> None:
    model = Autoformer(
        h=7,
        input_size=28,
        hidden_size=16,
        conv_hidden_size=16,
        MovingAvg_window=7,
        loss=MSE(),
        max_steps=steps,
        learning_rate=0.003,
        windows_batch_size=64,
        num_lr_decays=1,
        logger=False,
        enable_progress_bar=False,
    )
    forecaster = NeuralForecast([model], freq="D")
    forecaster.fit(curves(peak, seats))
    forecaster.save(str(Path(__file__).parent / name), save_dataset=False, overwrite=True)


if __name__ == "__main__":
    train("early", peak=45, seats=120, steps=300)
    train("late", peak=3, seats=80, steps=30)
    train("late_retrained", peak=3, seats=80, steps=400)
