"""Measures paxcast beside its peers, in one run, and prints one table."""

import argparse
import tempfile
from pathlib import Path

from bench import (
    accuracy,
    agreement,
    audit,
    bookings,
    load,
    registry,
    scale,
    series,
    serving,
    shards,
    streams,
    training,
)
from bench.harness import Bench

MODULES = (
    serving,
    agreement,
    registry,
    bookings,
    streams,
    training,
    shards,
    accuracy,
    series,
    audit,
    scale,
    load,
)
SUITES = {module.__name__.removeprefix("bench."): module.run for module in MODULES}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("program", type=Path, help="paxcast, built with libtorch")
    parser.add_argument("--slim", type=Path, help="paxcast, built without it")
    parser.add_argument("--avx2", type=Path, help="paxcast, built without AVX-512")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="of the fleet's size")
    parser.add_argument("--work", type=Path, help="keeps the generated inputs here for next time")
    arguments = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory(prefix="paxcast-bench-") as scratch:
        inputs = (arguments.work or Path(scratch)).resolve()
        full, slim = arguments.program.resolve(), (arguments.slim or arguments.program).resolve()
        bench = Bench(slim, full, arguments.avx2, inputs, Path(scratch), arguments.scale)
        for name in arguments.suites or SUITES:
            SUITES[name](bench)
    print("| Work | paxcast | Peer | Ratio | Target |\n|---|---|---|---|---|")
    print("\n".join(bench.rows))


main()
