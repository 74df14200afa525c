"""The program that benches/wrappers.py times. tests/hosts/README.md describes its arguments and its output."""

import json
import sys
import tempfile
import time
from pathlib import Path

import httpx2

import compactd

url, *files = sys.argv[1:]
times: dict[str, list[float]] = {"direct": [], "wrapped": []}
with (
    tempfile.TemporaryDirectory() as folder,
    compactd.spawn(db=Path(folder, "store.db")) as server,
    httpx2.Client(timeout=600) as direct,
    server.http_client(provider="openai") as wrapped,
):
    for file in files:
        body = Path(file).read_bytes()
        for side, client in [("direct", direct), ("wrapped", wrapped)]:
            start = time.perf_counter()
            response = client.post(url, content=body, headers={"content-type": "application/json"})
            times[side].append((time.perf_counter() - start) * 1000)
            response.raise_for_status()
print(json.dumps(times))
