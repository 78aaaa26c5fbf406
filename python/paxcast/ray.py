"""Training and runs as shards on a Ray cluster, which starts them and restarts any that die.

Each node needs this package, and a way to the client's server.
"""

import uuid
from dataclasses import replace
from typing import Any

import ray
from tqdm.auto import tqdm

from paxcast import types
from paxcast._program import Program
from paxcast.client import Client, finished_training
from paxcast.errors import PaxcastError, Unavailable


class _Interrupted(PaxcastError):
    """The program was killed, or the server stayed out of reach. Another try may succeed."""


def _shard(program: Program, command: str, options: dict[str, Any]) -> Any:
    try:
        return program.run(command, **options)
    except PaxcastError as error:
        if isinstance(error, Unavailable) or error.code == "internal":
            raise _Interrupted(str(error), error.code) from None
        raise


def _fan_out(
    client: Client, command: str, shards: int | None, cpus: int, options: Any
) -> list[Any]:
    if not ray.is_initialized():
        ray.init()
    count = shards or max(1, int(ray.cluster_resources().get("CPU", 1)) // cpus)
    # The token is an argument of the task, since Ray's dashboard shows a task's environment.
    program = replace(client._program, progress=False)
    task = ray.remote(num_cpus=cpus, max_retries=5, retry_exceptions=[_Interrupted])(_shard)
    options = {"job": f"ray-{uuid.uuid4()}", "workers": cpus} | options
    waiting = [
        task.remote(program, command, options | {"shard": f"{i}/{count}"}) for i in range(count)
    ]
    reports: list[Any] = []
    try:
        for _ in tqdm(range(count), "Shards", leave=False, disable=not client._program.progress):
            (done,), waiting = ray.wait(waiting)
            reports.append(ray.get(done))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    finally:
        for shard in waiting:
            ray.cancel(shard)
    return reports


def train(
    client: Client, shards: int | None = None, *, cpus: int = 1, **options: Any
) -> types.Fleet:
    """`Client.train` in shards of `cpus` cores each; by default, as many as the cluster holds."""
    return finished_training(_fan_out(client, "train", shards, cpus, options))


def run(client: Client, shards: int | None = None, *, cpus: int = 1, **options: Any) -> types.Run:
    """`Client.run` in shards of `cpus` cores each; by default, as many as the cluster holds."""
    return client.finished_run(_fan_out(client, "run", shards, cpus, options)[0]["run"])
