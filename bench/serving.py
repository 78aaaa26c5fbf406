"""Inference, beside PyTorch, neuralforecast and MLServer."""

import json
import shutil
import statistics
from typing import Any

from bench import fleet
from bench.harness import CACHE, Bench, Paxcast, Service, free_port, peer, service, timed

ONLY_AVX2: dict[str, Any] = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def milliseconds_each(server: Service, indices: list[int]) -> float:
    body, replies = fleet.batch(indices), []
    seconds = timed(lambda: replies.append(server.call("/v1/predict", body)))
    if replies[0].count(b'"outputs"') != len(indices):
        raise RuntimeError(replies[0][:1000])
    return seconds / len(indices) * 1000


def mlserver_rate(bench: Bench) -> float:
    folder, port = bench.scratch / "mlserver", free_port()
    folder.mkdir()
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False} | ports
    (folder / "settings.json").write_text(json.dumps(settings | {"metrics_dir": str(folder)}))
    model = {"name": "empty", "implementation": "bench.peers.mlserver_peer.Empty"}
    (folder / "model-settings.json").write_text(json.dumps(model))
    tensor = {"name": "y", "shape": [120], "datatype": "FP32", "data": [3] * 120}
    command = ["env", "-C", folder, CACHE / "mlserver/bin/mlserver", "start", folder]
    with service(command, port, "/v2/models/empty/ready") as server:
        request = ("/v2/models/empty/infer", json.dumps({"inputs": [tensor]}))
        return server.rate(bench.scratch, [request])


def run(bench: Bench) -> None:
    for count, hidden_size, goal in [(4_000, 128, "16×"), (40_000, 32, "50×")]:
        count, size = bench.scaled(count), f"`hidden_size` {hidden_size}"
        folders, paxcast = fleet.folders(bench, count, hidden_size), bench.paxcast("serving")
        paxcast.run("import", folders, "--promote", "production")

        with paxcast.serve("--cache-size", "2GiB", pinned=True) as server:
            cold = milliseconds_each(server, list(range(count)))
            peak = server.memory_mib("VmHWM")
            warm = statistics.median(milliseconds_each(server, [0] * 1000) for _ in range(5))
        theirs = peer("neuralforecast", "sweep", folders, pinned=True)
        work = f"Sweep of {count:,} models not yet loaded, {size}, each on one core"
        bench.compare(work, " ms", cold, "neuralforecast", theirs, goal)
        bench.add("Peak memory in that sweep", f"{peak:,.0f} MiB", goal="2,048 + 300 MiB")
        theirs = peer("neuralforecast", "forward", folders.joinpath(*fleet.key(0)), pinned=True)
        work = f"Warm model in a batched `POST /v1/predict`, {size}, each on one core"
        bench.compare(work, " ms", warm, "PyTorch", theirs, "12×" if hidden_size == 128 else "")

        if hidden_size == 128 and bench.narrow_program:
            with Paxcast(bench.narrow_program, paxcast.data).serve(pinned=True) as server:
                warm = statistics.median(milliseconds_each(server, [0] * 1000) for _ in range(5))
            first = folders.joinpath(*fleet.key(0))
            theirs = peer("neuralforecast", "forward", first, pinned=True, **ONLY_AVX2)
            bench.compare("The same, both without AVX-512", " ms", warm, "PyTorch", theirs, "4×")

        if hidden_size == 32:
            with paxcast.serve() as server:
                for models, kind in [(count, "models"), (1, "series of one warm model")]:
                    found = peer("client", "predict", server.url, server.token, count, models)
                    for library in ("pandas", "Polars"):
                        work = f"From Python, {count:,} {kind}, {library} in and out"
                        bench.compare(work, " s", found[library], "raw HTTP", found["raw"], "0.77×")
            with paxcast.serve() as server:
                milliseconds_each(server, [0])
                ours = server.rate(bench.scratch, [("/v1/predict", fleet.batch([0]).decode())])
            work = f"Single-item predicts, {size}"
            bench.compare(work, "/s", ours, "MLServer's empty model", mlserver_rate(bench), "2×")
        shutil.rmtree(paxcast.data)
