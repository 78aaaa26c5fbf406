import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import paxcast
import paxcast.ray
import pytest
import ray
from installation import ROOT, model


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("PYTHONPATH", str(ROOT / "python"))
        ray.init(
            "local",
            num_cpus=2,
            num_gpus=0,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            object_store_memory=100 << 20,
        )
        yield
        ray.shutdown()


def shards_with_their_workers(server):
    """The process of each of this server's shards, and the Ray worker that started it."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_shard = b"--shard=" in (process / "cmdline").read_bytes()
            if is_shard and server.token.encode() in (process / "environ").read_bytes():
                parent = (process / "status").read_text().split("PPid:")[1].split()[0]
                yield int(process.name), int(parent)


def wait_for(found):
    deadline = time.monotonic() + 120
    while not (result := found()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def test_workers_are_killed_midway(client, server):
    server.import_airline("--flights 12 --classes 2 --days 90 --seats 20")
    assert paxcast.ray.train(client, 3, family="pickup", promote="classic").release.added == 12
    client.publish("*/*/*", model("mqloss"), input="curve", promote="production")
    with ThreadPoolExecutor() as pool:
        sharded = pool.submit(paxcast.ray.run, client, days=40)
        held, _ = wait_for(lambda: next(shards_with_their_workers(server), None))
        # Held still, one shard keeps the run open until the other has uploaded something.
        os.kill(held, signal.SIGSTOP)
        try:
            wait_for(lambda: any(run.flights_done for run in client.runs()))
            assert client.runs()[0].status == "running"
        finally:
            for shard, worker in list(shards_with_their_workers(server)):
                for process in (worker, shard):
                    with suppress(ProcessLookupError):
                        os.kill(process, signal.SIGKILL)
    assert (sharded.result().run, sharded.result().digest) == (1, client.run(days=40).digest)


def test_a_refusal_comes_back_as_itself(client):
    with pytest.raises(paxcast.Conflict, match="no bookings are stored"):
        paxcast.ray.run(client, 2)
