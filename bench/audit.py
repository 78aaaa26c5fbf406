"""An auditor's questions of a registry with a long past, beside MLflow."""

import json
import shutil
from functools import partial

from bench import fleet, mlflow
from bench.harness import Bench, peer, timed

VERSIONS, RELEASES = 10, 1_000


def run(bench: Bench) -> None:
    count, paxcast = bench.scaled(40_000), bench.paxcast("audit")
    with mlflow.serve(bench, count, VERSIONS) as server:
        their_rate = mlflow.alias_rate(bench, server, count)
        their_search = peer("mlflow", "search", server.url, count)

    files, dataset = fleet.placeholders(bench, count), bench.scratch / "week.csv"
    keys = ["/".join(fleet.key(index * 7919 % count)) for index in range(count)]
    with paxcast.serve() as server:
        call = partial(paxcast.run, through=server)
        for week in range(VERSIONS):
            dataset.write_text(f"the bookings of week {week}")
            options = ["--family=external", f"--dataset=train={dataset}", "--promote=production"]
            call("import", files, *options)
        for index in range(RELEASES - VERSIONS):
            body = {"versions": [f"{keys[index % count]}@{index // count % 9 + 1}"]}
            server.call("/v1/channels/production/releases", json.dumps(body).encode())

        found: list[object] = []
        seconds = timed(lambda: found.extend(call("versions", f"--dataset={dataset}")))
        work = f"The {len(found):,} versions of one dataset, among {count * VERSIONS:,}"
        bench.compare(work, " s", seconds, "MLflow", their_search, "20×")
        moment = call("releases", "production")[RELEASES // 2]["released_at"]
        for work, path in [
            (f"Resolve at a past moment, among {RELEASES:,} releases", "resolve/{}?at=" + moment),
            ("A key's whole history", "lineage/history/{}"),
        ]:
            ours = server.rate(bench.scratch, [("/v1/" + path.format(key), "") for key in keys])
            bench.compare(work, "/s", ours, "MLflow's look-up", their_rate, "1×")
        seconds = timed(lambda: call("verify"))
        bench.add("`verify` of that log and its tables, with next to no blobs", f"{seconds:.1f} s")
    shutil.rmtree(paxcast.data)
