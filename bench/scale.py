"""Every command, route, Python call and page, on a small registry and after a year of a fleet."""

import http.cookiejar
import json
import shutil
import statistics
import time
import urllib.request
from functools import partial
from pathlib import Path
from typing import Any

from bench import mlflow
from bench.harness import Bench, Paxcast, Service, peer, timed

KEY, DAY, SHORT = "PX100/Y/M", "2027-01-15", "--channel=classic"
CONSOLE_WEEKS = 10


class Fleet:
    """A generated airline, and a placeholder version of each of its keys for each week."""

    def __init__(self, paxcast: Paxcast, server: Service, folder: Path, flights: int):
        self.server, self.folder, self.weeks = server, folder, 0
        self.call, self.seconds = partial(paxcast.run, through=server), dict[str, float]()
        folder.mkdir()
        file = folder / "airline.csv"
        self.rows = self.call("generate", "--flights", flights, "--days=620", "--out", file)["rows"]
        self.time("bookings import", "bookings", "import", file, "--hash-only")
        file.unlink()
        self.call("train", "--family=pickup", "--as-of=2026-12-10", "--promote=classic")
        self.call("run", "--as-of=2026-12-10", "--days=21", SHORT)
        self.time("train --family pickup", "train", "--family=pickup", "--promote=classic")
        self.time("run --days 30", "run", "--days=30", SHORT)
        classes = [
            f"{each['cabin']}/{each['class']}"
            for each in self.call("forecasts", "PX100", DAY, SHORT)["forecasts"]
        ]
        scopes = (
            f"{flight}/{name}"
            for flight in self.call("bookings", "status")["flights"]
            for name in classes
        )
        (folder / "list").write_text(
            "".join(json.dumps({"scope": scope, "path": "model"}) + "\n" for scope in scopes)
        )
        (folder / "model").write_text("the same bytes for every version")

    def time(self, name: str, *command: object) -> Any:
        results = []
        self.seconds[f"`{name}`"] = timed(lambda: results.append(self.call(*command)))
        return results[0]

    def age(self, weeks: int) -> None:
        while self.weeks < weeks:
            self.weeks += 1
            (self.folder / "week.csv").write_text(f"the bookings of week {self.weeks}")
            options = [
                "--family=external",
                f"--dataset=train={self.folder}/week.csv",
                f"--tag=week={self.weeks}",
            ]
            options += [f"--metric=wape={30 - self.weeks / 10}", "--promote=production"]
            self.time(
                "import --promote", "import", self.folder, f"--list={self.folder}/list", *options
            )

    def pages(self) -> dict[str, tuple[float, float, int]]:
        """Each page's seconds on a first visit after a change, its usual seconds, and its bytes."""
        self.call("protect", "production")
        proposal = self.call("promote", "production", "--tag=week=1")["proposal"]
        self.call("protect", "production", "--lift")
        dataset = self.call("show", f"{KEY}@1")["manifest"]["datasets"][0]["digest"]
        cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
        console, found = f"{self.server.url}/console", {}
        browser.open(f"{console}/sign-in", f"token={self.server.token}".encode())
        for path in [
            *("", "/flights", "/flights/PX101?channel=classic", f"/versions/{KEY}@2", "/releases"),
            *(
                "/releases/production@2",
                "/diff?from=production@1&to=production",
                "/rollback/production",
            ),
            *(
                f"/proposals/{proposal}",
                "/runs",
                "/runs/2",
                "/bookings",
                "/audit",
                "/audit?kind=release_created",
            ),
            *(f"/audit/history?key={KEY}", f"/audit/reach?digest={dataset}"),
        ]:
            read = partial(lambda url: bytes(browser.open(url).read()), console + path)
            first = timed(read)
            while b"Working this out" in (page := read()):
                time.sleep(0.5)
            name = (
                "/console"
                + path.split("?")[0].replace(str(proposal), "N")
                + ("?kind=" if "kind=" in path else "")
            )
            found[name] = (first, statistics.median(timed(read) for _ in range(7)), len(page))
        self.call("reject", proposal)
        return found

    def time_everything(self) -> None:
        week, out = self.folder / "week.csv", self.folder / "out"
        for command in [
            *(
                "channels",
                "releases",
                "routes",
                "datasets",
                "proposals",
                "runs",
                "token list",
                "schedule list",
            ),
            *(
                "bookings list",
                "bookings status",
                "bookings streams",
                "checkpoint",
                "versions --flight=PX100",
            ),
            *(
                "versions --latest",
                "versions --tag=week=2",
                f"versions --dataset={week}",
                "versions --family=pickup",
            ),
            *(
                f"show {KEY}@1",
                f"compare {KEY}@1 {KEY}@2",
                f"annotate {KEY}@1 --note=seen",
                f"resolve {KEY}",
            ),
            *(
                f"publish {KEY} {week} --family=external",
                f"download {KEY}@1 --out={out}",
                f"quarantine {KEY}@1",
            ),
            *(
                f"quarantine {KEY}@1 --lift",
                "diff production@1 production",
                f"promote production {KEY}@1",
            ),
            *(
                "rollback production",
                "promote staging --tag=week=2",
                "promote staging --latest",
                "rollback staging",
            ),
            *(
                f"curve {KEY} {DAY}",
                f"profile {KEY}",
                f"forecast {KEY} {DAY} {SHORT}",
                f"forecasts PX100 {DAY} {SHORT}",
            ),
            *(
                "accuracy",
                f"runs export 2 --out={out}.parquet",
                "log --limit=1000",
                f"log --subject={KEY}",
            ),
            *(
                f"history {KEY}",
                f"trace {KEY} {DAY} {SHORT}",
                f"reproduce {KEY} {DAY} {SHORT}",
                f"impact {week}",
            ),
            *(
                f"evidence {KEY}@1 --out={out}.zip",
                "gc --older-than=365d",
                "verify",
                "train --family=prophet --flight=PX100",
            ),
        ]:
            name = (
                command.replace(f"{self.folder}/", "")
                .replace(f" {SHORT}", "")
                .replace(f" {DAY}", "")
            )
            self.time(name, *command.split())
        for name, seconds in peer(
            "client", "calls", self.server.url, self.server.token, KEY
        ).items():
            self.seconds[f"Python `{name}`"] = seconds
        self.seconds |= {f"Page `{path}`": usual for path, (_, usual, _) in self.pages().items()}


def run(bench: Bench) -> None:
    with mlflow.serve(bench, bench.scaled(40_000), CONSOLE_WEEKS) as server:
        listing = partial(server.call, "/api/2.0/mlflow/registered-models/search?max_results=1000")
        their_page = statistics.median(timed(listing) for _ in range(9))

    fleets = []
    for name, flights, weeks in [("small", 2, 2), ("large", max(2, bench.scaled(1_600)), 52)]:
        paxcast = bench.paxcast(name)
        with paxcast.serve() as server:
            fleets.append(fleet := Fleet(paxcast, server, bench.scratch / f"{name}-files", flights))
            fleet.age(min(weeks, CONSOLE_WEEKS))
            if name == "large":
                pages = fleet.pages()
                for place, when in enumerate(["just after a change", "as usual"]):
                    path, slowest = max(pages.items(), key=lambda page: page[1][place])
                    work = f"The slowest page {when}: `{path}`"
                    bench.compare(
                        work,
                        " ms",
                        slowest[place] * 1000,
                        "MLflow's 1,000 models",
                        their_page * 1000,
                        "5×",
                    )
                bench.add(
                    "The heaviest page",
                    f"{max(page[2] for page in pages.values()) / 1000:.0f} kB",
                    goal="300 kB",
                )
            fleet.age(weeks)
            fleet.time_everything()
            peak = server.memory_mib("VmHWM")
        shutil.rmtree(paxcast.data)

    small, large = fleets
    bench.add(f"The server's peak memory, with {large.rows:,} booking rows", f"{peak:,.0f} MiB")
    for name, seconds in large.seconds.items():
        bench.add(
            name,
            f"{seconds * 1000:,.0f} ms",
            f"small registry: {small.seconds[name] * 1000:,.0f} ms",
        )
