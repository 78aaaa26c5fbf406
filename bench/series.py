"""`paxcast series`, beside Prophet."""

import statistics
import subprocess
import sys
from functools import partial

from bench.harness import ONE_CORE, SHARED_DATA, Bench, peer, timed

PROPHETS_SAMPLE = 150


def run(bench: Bench) -> None:
    prophet, count = partial(peer, "prophet"), bench.scaled(3_049)
    whole, sample = bench.scratch / "retail.csv", bench.scratch / "sample.csv"
    prophet("generate", whole, count)
    prophet("generate", sample, min(count, PROPHETS_SAMPLE))
    sources = {
        name: SHARED_DATA / f"{name}.csv.gz" for name in ("nyc_delay_by_dest", "prophet_examples")
    }
    history, ours, theirs = (
        bench.scratch / f"{name}.csv" for name in ("history", "ours", "theirs")
    )

    def series(file: object, *options: str) -> float:
        command = bench.paxcast("none").command(
            "series", file, "--horizon=28", "--out", ours, *options
        )
        # A series of one row is reported, which makes the exit status 1.
        return timed(lambda: subprocess.run([*ONE_CORE, *command], stdout=subprocess.DEVNULL))

    for name, source in (sources | {f"{count:,} generated": sample}).items():
        if not source.exists():
            print(f"skipped {name}: ../shared/data is absent", file=sys.stderr)
            continue
        prophet("split", source, history)
        their_seconds, fitted = prophet("forecast", history, theirs, pinned=True)
        if source == sample:
            seconds, their_seconds = series(whole), their_seconds * count / fitted
        else:
            seconds = statistics.median(series(history) for _ in range(3))
        bench.compare(
            f"{name}: file to file on one core", " s", seconds, "Prophet", their_seconds, "30×"
        )

        series(history, "--include-history", "--components")
        found = prophet("compare", source, theirs, ours)
        close = f"{found['long'] - found['apart']} of {found['long']}"
        bench.add(f"{name}: `yhat` within 5% of a standard deviation", close, goal="95%")
        if found["apart"]:
            bench.add(
                "Of the others, those with the better posterior",
                f"{found['better']} of {found['apart']}",
                goal="all",
            )
        bench.compare(
            f"{name}: holdout error", " sd", found["ours"], "Prophet", found["theirs"], "0.99×"
        )
