"""Training Autoformers, beside neuralforecast."""

import json
import math
import random
import statistics
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from bench import fleet
from bench.harness import Bench, Paxcast, peer, timed

DAYS, MODELS, PEERS_MODELS = 365, 200, 24
SMALL = {"input_size": 28, "h": 14, "hidden_size": 16, "steps": 100}
# paxcast keeps the last 14 days for its test, and validates on the 28 before.
ORIGINS = (DAYS - 42, DAYS - 35, DAYS - 28)


def daily_series(index: int) -> list[int]:
    draw = random.Random(index)
    level, weekdays = draw.uniform(2, 12), [draw.uniform(0.5, 1.5) for _ in range(7)]
    means = (level * weekdays[day % 7] * (1 + 0.3 * math.sin(day / 58)) for day in range(DAYS))
    return [max(0, round(draw.gauss(mean, mean**0.5))) for mean in means]


def load(paxcast: Paxcast, file: Path, series: list[list[int]]) -> None:
    days = [date(2026, 1, 1) + timedelta(day) for day in range(DAYS)]
    with file.open("w") as out:
        print("flight,cabin,booking_class,departure_date,booked_on,seats", file=out)
        for index, values in enumerate(series):
            for day, seats in zip(days, values, strict=True):
                print(*fleet.key(index), day, day, seats, sep=",", file=out)
    paxcast.run("bookings", "import", file)


def run(bench: Bench) -> None:
    paxcast = Paxcast(bench.full_program, bench.scratch / "training")
    series = [daily_series(index) for index in range(bench.scaled(MODELS))]
    load(paxcast, bench.scratch / "daily.csv", series)
    train = ["train", "--family=autoformer", "--input=daily", "--exogenous=none"]

    with paxcast.serve() as server:
        for hidden_size in (128, 32):
            size = [f"--hidden-size={hidden_size}", "--input-size=120", "--h=60", "--per=all"]
            one = partial(
                paxcast.measure, *train, *size, "--workers=1", through=server, pinned=True
            )
            few, many = (one(f"--steps={steps}")[0] for steps in (5, 45))
            theirs = peer("neuralforecast", "step", hidden_size, pinned=True)
            work = f"Training step of 32 windows, `hidden_size` {hidden_size}, on one core"
            bench.compare(work, " ms", (many - few) / 40 * 1000, "neuralforecast", theirs, "2×")

        options = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
        seconds = timed(lambda: paxcast.run(*train, *options, "--promote=small", through=server))
        sample = range(0, len(series), max(1, len(series) // PEERS_MODELS))[:PEERS_MODELS]
        items = [
            dict(zip(("flight", "cabin", "class"), fleet.key(index), strict=True))
            | {"history": series[index][:origin]}
            for index in sample
            for origin in ORIGINS
        ]
        reply = server.call(
            "/v1/predict", json.dumps({"channel": "small", "items": items}).encode()
        )
    ours = [result["outputs"]["Autoformer"] for result in json.loads(reply)["results"]]

    task = SMALL | {"series": [series[index] for index in sample], "origins": ORIGINS}
    (file := bench.scratch / "task.json").write_text(json.dumps(task))
    theirs = peer("neuralforecast", "fleet", file)
    work = f"{len(series)} small models end to end (neuralforecast: from {len(sample)})"
    their_seconds = theirs["seconds"] * len(series) / len(sample)
    bench.compare(work, " s", seconds, "neuralforecast", their_seconds, "2×")

    actual = [series[index][origin:][: SMALL["h"]] for index in sample for origin in ORIGINS]
    our_loss, their_loss = (
        statistics.mean(math.dist(*pair) ** 2 for pair in zip(made, actual, strict=True))
        / SMALL["h"]
        for made in (ours, theirs["forecasts"])
    )
    work = "Their MSE on the same validation windows"
    bench.compare(work, "", our_loss, "neuralforecast", their_loss, "1×")
