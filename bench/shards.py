"""Two shards of one thread each, beside one."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.harness import Bench, Paxcast, timed


def run(bench: Bench) -> None:
    paxcast, airline = (
        Paxcast(bench.full_program, bench.scratch / "shards"),
        bench.scratch / "shards.csv",
    )
    paxcast.run("generate", "--flights", max(2, bench.scaled(24)), "--classes=6", "--out", airline)
    paxcast.run("bookings", "import", airline)
    with paxcast.serve() as server:

        def sharded(count: int, *command: str) -> float:
            # A run needs no libtorch, whose loading is a fixed cost.
            shard = paxcast if command[0] == "train" else Paxcast(bench.program, paxcast.data)
            one = partial(shard.run, *command, "--workers=1", through=server)
            with ThreadPoolExecutor(count) as pool:
                return timed(
                    lambda: list(pool.map(one, [f"--shard={i}/{count}" for i in range(count)]))
                )

        for size in (32, 128):
            # Another seed, or the second would find its models already trained.
            train = ["train", "--family=autoformer", f"--hidden-size={size}", "--steps=5"]
            jobs = {
                f"Train an Autoformer of `hidden_size` {size} for each key, in two shards": [
                    sharded(n, *train, "--promote=production", f"--seed={n}") for n in (1, 2)
                ],
                "A run of them, in two shards": [sharded(n, "run", "--days=365") for n in (1, 2)],
            }
            for work, (one, two) in jobs.items():
                bench.compare(work, " s", two, "one shard", one, "1.7×")
    shutil.rmtree(paxcast.data)
