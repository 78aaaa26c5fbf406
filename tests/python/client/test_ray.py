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


def shard_with_its_worker(server):
    """The process of one of this server's shards, and the Ray worker that started it."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_shard = b"--shard=" in (process / "cmdline").read_bytes()
            if is_shard and server.token.encode() in (process / "environ").read_bytes():
                parent = (process / "status").read_text().split("PPid:")[1].split()[0]
                return int(process.name), int(parent)
        except OSError:
            continue
    return None


def wait_for(found, job):
    while not (result := found()):
        assert not job.done(), job.result()
        time.sleep(0.01)
    return result


def test_a_worker_is_killed_midway(client, server):
    server.import_airline("--flights 12 --classes 2 --days 90 --seats 20")
    assert paxcast.ray.train(client, 3, family="pickup", promote="classic").release.added == 12
    client.publish("*/*/*", model("mqloss"), input="curve", promote="production")
    with ThreadPoolExecutor() as pool:
        sharded = pool.submit(paxcast.ray.run, client, days=40)
        shard, worker = wait_for(lambda: shard_with_its_worker(server), sharded)
        # Held still, it keeps the run open while the other shard goes on.
        os.kill(shard, signal.SIGSTOP)
        try:
            wait_for(lambda: any(run.flights_done for run in client.runs()), sharded)
            assert client.runs()[0].status == "running"
        finally:
            os.kill(worker, signal.SIGKILL)
            with suppress(ProcessLookupError):
                os.kill(shard, signal.SIGKILL)
    assert (sharded.result().run, sharded.result().digest) == (1, client.run(days=40).digest)


def test_a_refusal_comes_back_as_itself(client):
    with pytest.raises(paxcast.Conflict, match="no bookings are stored"):
        paxcast.ray.run(client, 2)
