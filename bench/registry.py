"""Publishing, releasing and resolving, beside MLflow."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench import fleet, mlflow
from bench.harness import Bench, peer, timed


def hash_rate() -> float:
    """Megabytes a second, from memory."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 4000 / timed(lambda: list(pool.map(hashlib.sha256, [bytes(4_000_000)] * 1000)))


def run(bench: Bench) -> None:
    large, count = bench.scaled(4_000), bench.scaled(40_000)
    with mlflow.serve(bench, count, 3) as server:
        their_start, their_resolves = server.start_seconds, mlflow.alias_rate(bench, server, count)
        large_folders = fleet.folders(bench, large, 128)
        their_imports = peer("mlflow", "publish", server.url, large_folders, 200)
        their_promotion = count * peer("mlflow", "promote", server.url, min(count, 1_000))

    paxcast = bench.paxcast("registry")
    with paxcast.serve() as server:
        os.sync()
        command = ["import", large_folders, "--promote", "production"]
        seconds = timed(lambda: paxcast.run(*command, through=server))
        work = f"`import` of {large:,} default-size models, durably"
        bench.compare(work, "/s", large / seconds, "MLflow", their_imports, "12×")
        size = paxcast.run("verify", through=server)["bytes"] / 1e6
        ours = size / timed(lambda: paxcast.run("verify", through=server))
    bench.compare("`verify` of them", " MB/s", ours, "SHA-256 on all cores", hash_rate(), "0.7×")
    shutil.rmtree(paxcast.data)

    with paxcast.serve() as server:
        os.sync()
        arguments = ["publish", server.url, server.token, large_folders]
        ours = peer("client", *arguments, PAXCAST_BIN=str(bench.program))
    bench.compare(
        "`publish_fleet` of them, from Python", "/s", ours, "MLflow", their_imports, "10×"
    )
    shutil.rmtree(paxcast.data)

    files = fleet.placeholders(bench, count)
    with paxcast.serve() as server:
        call = partial(paxcast.run, through=server)
        call("import", files, "--family=external", "--param=week=1", "--promote=production")
        for week in (2, 3):
            call("import", files, "--family=external", f"--param=week={week}")
        first = "/v1/resolve/" + "/".join(fleet.key(0))
        seconds = timed(lambda: (call("promote", "production", "--latest"), server.call(first)))
    work = f"Promote {count:,} routes and serve them (MLflow: from 1,000, not atomic)"
    bench.compare(work, " s", seconds, "MLflow", their_promotion, "200×")

    with paxcast.serve() as server:
        work = f"Ready with {count:,} routes, starting Postgres too"
        bench.compare(work, " s", server.start_seconds, "MLflow", their_start, "4×")
        bench.add("Idle memory of that server", f"{server.memory_mib():.0f} MiB", goal="100 MiB")
        keys = ("/".join(fleet.key(index * 7919 % count)) for index in range(count))
        ours = server.rate(bench.scratch, [(f"/v1/resolve/{key}", "") for key in keys])
    work = f"Resolve among {count:,} × 3 versions, with a token"
    bench.compare(work, "/s", ours, "MLflow", their_resolves, "150×")
    shutil.rmtree(paxcast.data)
