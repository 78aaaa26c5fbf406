"""librdkafka's mock broker with bookings in it, and a batched Python consumer of them."""

import csv
import json
import sys
from itertools import cycle, islice
from pathlib import Path

import psycopg
from confluent_kafka import Consumer, Producer

from bench.harness import timed
from bench.peers import dispatch

# The mock keeps 5 MB of each partition.
PER_PARTITION = 100_000
FIELDS = ("flight", "departure_date", "cabin", "booking_class", "booked_on", "seats", "fare")


def broker(file: str, *topics: str) -> None:
    """Fills topics such as `sales=1000`, prints its address, and serves until its input ends."""
    with Path(file).open() as lines:
        rows = sorted(islice(csv.DictReader(lines), 1_000_000), key=lambda row: row["booked_on"])
    events = [
        json.dumps(row | {"seats": int(row["seats"]), "fare": float(row["fare"])}) for row in rows
    ]
    producer = Producer({"test.mock.num.brokers": 1, "compression.type": "lz4", "linger.ms": 50})
    for name, count in (topic.split("=") for topic in topics):
        for index, event in enumerate(islice(cycle(events), int(count))):
            # A topic of the mock has four partitions, so a large one is several.
            producer.produce(f"{name}-{index // (4 * PER_PARTITION)}", event, partition=index % 4)
            if index % 50_000 == 0:
                producer.flush()
    producer.flush()
    (address,) = producer.list_topics().brokers.values()
    print(f"{address.host}:{address.port}", file=sys.__stdout__, flush=True)
    sys.stdin.read()


def consume(address: str, url: str, name: str, count: str) -> float:
    """Seconds. Offsets commit with the rows, as paxcast's do."""
    settings = {
        "bootstrap.servers": address,
        "group.id": f"peer-{name}",
        "auto.offset.reset": "earliest",
    }
    consumer = Consumer(settings | {"enable.auto.commit": False, "fetch.queue.backoff.ms": 10})
    db = psycopg.connect(url)
    db.execute("CREATE TABLE IF NOT EXISTS offsets (topic text, part int, next bigint)")

    def work() -> None:
        consumer.subscribe([f"^{name}-.*"])
        left = int(count)
        while left:
            messages, reached = consumer.consume(min(left, 50_000), 0.5), {}
            with db.cursor().copy("COPY plain FROM STDIN") as copy:
                for message in messages:
                    event = json.loads(message.value())
                    copy.write_row([event[field] for field in FIELDS])
                    reached[message.topic(), message.partition()] = message.offset() + 1
            rows = [(*partition, offset) for partition, offset in reached.items()]
            db.cursor().executemany("INSERT INTO offsets VALUES (%s, %s, %s)", rows)
            db.commit()
            left -= len(messages)

    return timed(work)


if __name__ == "__main__":
    dispatch(broker, consume)
