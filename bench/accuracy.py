"""Backtests on the resort log, under the protocol of its README."""

from bench.harness import SHARED_DATA, Bench, Paxcast

# Gradient boosting's scores, as that README gives them.
BOOSTING_WAPE, BOOSTING_RMSE = 12.0, 1.171


def run(bench: Bench) -> None:
    if not SHARED_DATA.exists():
        bench.add("Backtest on the resort log", f"skipped: {SHARED_DATA} is absent")
        return
    paxcast = Paxcast(bench.full_program, bench.scratch / "accuracy")
    paxcast.run("bookings", "import", SHARED_DATA / "resort_bookings.csv.gz")
    scores: dict[tuple[str, str], dict[str, float]] = {}
    for family in ("auto", "pickup"):
        report = paxcast.run("backtest", "--family", family, "--departures=2017-05-04..2017-08-31")
        scores |= {(family, r["level"]): r["model"] for r in report["rows"] if not r["horizon"]}
    flights, classes = scores["auto", "flight"], scores["auto", "class"]
    bench.compare("`auto`: flight WAPE", "%", flights["wape"], "boosting", BOOSTING_WAPE, "1×")
    bench.compare("`auto`: class RMSE", "", classes["rmse"], "boosting", BOOSTING_RMSE, "1×")
    pickup = scores["pickup", "class"]["pinball"]
    bench.compare("`auto`: pinball loss", "", classes["pinball"], "pickup", pickup, "1×")
    bench.add("`auto`: bias", f"{classes['bias']:+.1f}%", goal="±5%")
