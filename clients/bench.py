#!/usr/bin/env python3
"""Times a turn through a client against the same turn through bare pipes. Each client's `bench` script calls this.

    bench.py NAME PROGRAM...

A turn appends a question, assembles, and appends a reply with its usage. Both sides send the same requests and keep
the prompt from deltas. PROGRAM gets two copies of a store with the session "bench", a config, a number of turns and a
message's text. It takes turns on the two in alternation, and prints {"client": [...], "bare": [...]} in microseconds.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SIZES = [100, int(os.environ.get("BENCH_LARGEST", 100_000))]
BATCH = 2000
#: Each round starts from a fresh copy, so that the history stays near its stated size.
ROUNDS, WARM_UP, TURNS = 5, 20, 200
TEXT = "The build reads src/main.rs, checks each module in turn, and reports what it finds. " * 4
GOAL = 1.5


def seed(store: Path, config: Path, size: int) -> None:
    command = [os.environ["COMPACTD"], "serve", "--db", str(store), "--config", str(config)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def call(method: str, **params: Any) -> None:
            assert server.stdin and server.stdout
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"sessionId": "bench", **params}}
            print(json.dumps(request), file=server.stdin, flush=True)
            while "id" not in (response := json.loads(server.stdout.readline())):
                pass
            assert "result" in response, response

        call("session.open", format="openai-chat", model="bench/model", contextWindow=128_000)
        for start in range(0, size, BATCH):
            numbers = range(start, min(start + BATCH, size))
            messages = [{"role": ("user", "assistant")[n % 2], "content": f"{n}. {TEXT}"} for n in numbers]
            call("session.append", messages=messages)
            call("context.assemble")


def measure(program: list[str], seeded: Path, config: Path) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {"client": [], "bare": []}
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            stores = [str(shutil.copytree(seeded, Path(folder, side)) / "store.db") for side in times]
            os.sync()
            output = json.loads(subprocess.check_output([*program, *stores, config, str(WARM_UP + TURNS), TEXT]))
        for side in times:
            times[side] += output[side][WARM_UP:]
    return times


def main() -> int:
    name, *program = sys.argv[1:]
    print(f"{name}: a turn in microseconds, {ROUNDS * TURNS} turns a side")
    print(" stored  durability   client: median     p99   bare: median     p99   ratio of medians")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.json5")
        for size in SIZES:
            seeded = Path(folder, str(size))
            config.write_text("{}")
            seed(seeded / "store.db", config, size)
            # `power` is the default. `process` waits for no disk, so it shows the client's share at its largest.
            for durability in ("power", "process"):
                config.write_text(json.dumps({"store": {"durability": durability}}))
                client, bare = (statistics.quantiles(side, n=100) for side in measure(program, seeded, config).values())
                ratio = client[49] / bare[49]
                worst = max(worst, ratio)
                figures = f"{client[49]:16.0f}{client[98]:8.0f}{bare[49]:15.0f}{bare[98]:8.0f}{ratio:19.2f}"
                print(f"{size:7,}  {durability:11}{figures}", flush=True)
    return 0 if worst <= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
