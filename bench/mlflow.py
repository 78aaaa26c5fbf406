"""An MLflow server with two workers, on a Postgres set up like paxcast's own."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from bench.harness import CACHE, Bench, Service, free_port, peer, service


@contextmanager
def serve(bench: Bench, models: int, versions: int) -> Iterator[Service]:
    host, port = bench.paxcast("mlflow"), free_port()
    url = host.database_url("mlflow")
    command = [CACHE / "mlflow/bin/mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--workers=2", f"--backend-store-uri={url.replace('://', '+psycopg2://')}"]
    command += [f"--artifacts-destination={host.data / 'artifacts'}"]
    # Its background jobs would only take the cores from its own requests.
    settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with host.serve():
        peer("mlflow", "sql", host.database_url(), "CREATE DATABASE mlflow")
        with service(command, port, "/health", **settings):
            peer("mlflow", "populate", url, models, versions)
        with service(command, port, "/health", **settings) as server:
            yield server
    shutil.rmtree(host.data)


def alias_rate(bench: Bench, server: Service, models: int) -> float:
    path = "/api/2.0/mlflow/registered-models/alias?alias=production&name=m"
    requests = [(f"{path}{index * 7919 % models + 1}", "") for index in range(models)]
    bench.mlflow_alias_rate = server.rate(bench.scratch, requests)
    return bench.mlflow_alias_rate


def usual_alias_rate(bench: Bench) -> float:
    """Measured now, unless another suite of this run has done so."""
    if not bench.mlflow_alias_rate:
        with serve(bench, bench.scaled(40_000), 3) as server:
            alias_rate(bench, server, bench.scaled(40_000))
    return bench.mlflow_alias_rate
