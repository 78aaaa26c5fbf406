"""Fleets of distinct models in the folders that neuralforecast saves."""

import json
import os
import random
import struct
from pathlib import Path

from bench.harness import Bench, peer

CLASSES = "ABCDEFGHIJKLMNOPQRSTUVWXY"


def key(index: int) -> tuple[str, str, str]:
    return f"SU{index // len(CLASSES) + 1}", "Y", CLASSES[index % len(CLASSES)]


def folders(bench: Bench, count: int, hidden_size: int) -> Path:
    """Copies of one trained model, each with a weight and a training value of its own."""
    fleet, template = bench.inputs / f"fleet-{count}-{hidden_size}", bench.scratch / "template"
    if not fleet.exists():
        peer("neuralforecast", "save", template, hidden_size)
        files = {path.name: path.read_bytes() for path in template.iterdir()}
        for index in range(count):
            folder = fleet.joinpath(*key(index))
            folder.mkdir(parents=True)
            for name, content in files.items():
                if name in ("Autoformer_0.safetensors", "dataset.safetensors"):
                    start = 8 + struct.unpack_from("<Q", content)[0]
                    own = struct.pack("<f", index / count / 10)
                    content = content[:start] + own + content[start + 4 :]
                (folder / name).write_bytes(content)
        os.sync()
    # Both sides find them in the page cache.
    for path in fleet.rglob("*.safetensors"):
        path.read_bytes()
    return fleet


def placeholders(bench: Bench, count: int) -> Path:
    """A tiny `external` model for each key."""
    fleet = bench.inputs / f"placeholders-{count}"
    if not fleet.exists():
        for folder in (fleet.joinpath(*key(index)) for index in range(count)):
            folder.mkdir(parents=True)
            (folder / "model").write_text("the same bytes for every scope")
    return fleet


def batch(indices: list[int]) -> bytes:
    """A request that gives each of these models its own 120 days of bookings."""
    draw = random.Random(len(indices))
    items = [
        {"flight": flight, "cabin": cabin, "class": name, "history": draw.choices(range(8), k=120)}
        for flight, cabin, name in map(key, indices)
    ]
    return json.dumps({"items": items}).encode()
