"""Serves the fixtures on real booking curves, and compares with neuralforecast itself."""

import csv
import gzip
import json
import random
from collections import defaultdict
from datetime import date
from typing import Any

from bench.harness import ROOT, SHARED_DATA, Bench, peer

DAYS = 70
PER_MODEL = 40
# neuralforecast 3.3.0 cannot load the first, and samples the forecasts of the others.
LEFT_OUT = ("legacy_1_7_2_mqloss", "distribution_")


def curves() -> list[list[int]]:
    """Each class's and each cabin's daily net bookings, up to a week before each departure."""
    found: dict[object, list[int]] = defaultdict(lambda: [0] * DAYS)
    with gzip.open(SHARED_DATA / "resort_bookings.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            lead = date.fromisoformat(row["departure_date"]) - date.fromisoformat(row["booked_on"])
            if 7 <= lead.days < 7 + DAYS:
                for group in ("booking_class", "cabin"):
                    found[group, row[group], row["departure_date"]][6 - lead.days] += int(
                        row["seats"]
                    )
    return list(found.values())


def exogenous(case: dict[str, Any], draw: random.Random) -> dict[str, list[float]]:
    """The fixture's own columns, drawn again for a longer history."""
    length = DAYS + len(next(iter(case["expected"].values())))
    return {name: draw.choices(old, k=length) for name, old in case.get("futr_exog", {}).items()}


def run(bench: Bench) -> None:
    if not SHARED_DATA.exists():
        bench.add("Agreement with neuralforecast", f"skipped: {SHARED_DATA} is absent")
        return
    histories, draw, paxcast = curves(), random.Random(1), bench.paxcast("agreement")
    errors, total = [], 0
    with paxcast.serve() as server:
        for fixture in sorted((ROOT / "tests/fixtures/neuralforecast").iterdir()):
            if fixture.name.startswith(LEFT_OUT):
                continue
            paxcast.run(
                "publish", "RH100/Y/M", fixture / "model", "--promote=production", through=server
            )
            case = json.loads((fixture / "cases.json").read_text())["cases"][0]
            items = [
                {"flight": "RH100", "class": "M", "history": y, "exogenous": exogenous(case, draw)}
                for y in draw.sample(histories, PER_MODEL)
            ]
            (listing := bench.scratch / "items.json").write_text(
                json.dumps([item | {"folder": str(fixture / "model")} for item in items])
            )
            theirs = peer("neuralforecast", "forecasts", listing)
            ours = json.loads(server.call("/v1/predict", json.dumps({"items": items}).encode()))
            total += len(items)
            errors += [
                max(
                    abs(got - want) / max(1, abs(want))
                    for name, column in expected["outputs"].items()
                    # Today's library spells one early model's name in lower case.
                    for got, want in zip(
                        result["outputs"][name[0].upper() + name[1:]], column, strict=True
                    )
                )
                for result, expected in zip(ours["results"], theirs, strict=True)
                if not expected["tied"]
            ]
    within = sum(error <= 1e-3 for error in errors)
    work = f"Agreement with neuralforecast on the {len(errors)} untied of {total} resort curves"
    bench.add(work, f"{within} within 0.001; at worst {max(errors):.1e}", goal="all")
