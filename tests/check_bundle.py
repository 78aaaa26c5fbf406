"""Checks an evidence bundle from docs/hashing.md alone, with none of paxcast's code."""

import json
import sys
import zipfile
from hashlib import sha256

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

bundle = zipfile.ZipFile(sys.argv[1])
cover = json.loads(bundle.read("evidence.json"))


def raw(digest):
    return bytes.fromhex(digest.removeprefix("sha256:"))


def fetch(digest):
    content = bundle.read(f"objects/{raw(digest).hex()}")
    assert sha256(content).digest() == raw(digest), digest
    return content


checkpoint = dict(cover["checkpoint"])
signature = bytes.fromhex(checkpoint.pop("signature"))
key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(checkpoint["public_key"]))
key.verify(signature, rfc8785.dumps(checkpoint))

lines = [json.loads(line) for line in bundle.read("log.jsonl").splitlines()]
head, proven = raw(lines[0]["previous"]), {}
for line in lines:
    if isinstance(line, dict):
        body = {name: line[name] for name in ("seq", "at", "actor", "kind", "subject", "detail")}
        head = sha256(head + sha256(rfc8785.dumps(body)).digest()).digest()
        proven[line["kind"], line["subject"]] = line["detail"]
    else:
        head = sha256(head + raw(line)).digest()
assert head == raw(checkpoint["hash"])

subject, versions = cover["subject"], set()
if subject.startswith("run:"):
    for flight in fetch(proven["run_ended", subject]["digest"]).decode().splitlines():
        for row in map(json.loads, fetch(flight.split()[1]).splitlines()):
            if len(row) == 7:
                _, _, names, digests, _, finals, days = row
                assert digests == [proven["version_published", name]["digest"] for name in names]
                versions.update(names)
                if cover["with_bytes"]:
                    assert fetch(finals) and fetch(days)
elif "/" in subject:
    versions.add(subject)
else:
    for change in fetch(proven["release_created", subject]["changes"]).decode().splitlines():
        scope, _, _, after = change.split()
        versions.update([f"{scope}@{after}"] if after != "0" else [])

assert versions
for version in versions:
    manifest = json.loads(fetch(proven["version_published", version]["digest"]))
    if cover["with_bytes"]:
        for digest in [manifest["weights"], *(used["digest"] for used in manifest["datasets"])]:
            assert digest in cover["absent"] or fetch(digest)
