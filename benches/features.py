"""The figures that single features promise."""

import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from host import OPENING, ROOT, WINDOW, Bench, Host, Json, command, milliseconds, percentile, spread, table
from methods import QUESTION
from workload import Generated

SUMMARY_SECONDS = 5


def ahead(bench: Bench) -> None:
    """A turn each second, across one threshold, with a summariser that takes five."""
    rows = []
    for is_on in (True, False):
        with Host(bench.folder / "ahead.db", session=str(is_on)) as host:
            host.exchange(("initialize", {"capabilities": {"summarizer": True}}))
            host.on_request = lambda request: threading.Timer(SUMMARY_SECONDS, summarize, (host, request)).start()
            host.call("session.open", **OPENING, settings={"compaction": {"ahead": is_on}})
            steps = Generated().steps()
            while (prompt := host.turn(next(steps)))["tokens"]["total"] < 0.8 * prompt["budget"]["threshold"]:
                pass
            times = []
            while not prompt["events"]:
                time.sleep(1)
                # About 2,500 tokens a turn, as when an agent reads a file each time.
                prompt = host.turn([message for _ in range(7) for message in next(steps)])
                times.append(host.elapsed)
            assert prompt["events"][0]["summarySource"] == "model"
            rows.append(["on" if is_on else "off", str(len(times)), milliseconds(max(times))])
    table(
        f"A summariser that takes {SUMMARY_SECONDS} s, and a turn each second",
        ["`ahead`", "Turns", "Slowest, ms"],
        rows,
    )


def summarize(host: Host, request: Json) -> None:
    headings = re.findall(r"^## .+$", request["params"]["system"], re.MULTILINE) or ["## Notes"]
    text = "\n".join(f"{heading}\nFiles were read and edited one by one." for heading in headings)
    host.write({"id": request["id"], "result": {"text": text}})


def search(bench: Bench) -> None:
    [large] = bench.sizes(100_000)
    with Host(bench.store(large)) as host, Host(bench.folder / "alone.db", session="small") as alone:

        def times(server: Host, method: str, **params: object) -> list[float]:
            return [server.elapsed for _ in range(200) if server.call(method, **params)]

        host.call("history.search", query="up to date")
        seqs = random.Random(1).sample(range(1, large), min(400, large - 1))
        texts = (host.call("history.get", **{"from": seq, "offset": 0})["range"]["text"] for seq in seqs)
        identifiers = [found[0] for text in texts if (found := re.search(r"\b\w*\d\w{8,}\b", text))]
        by_identifier = [host.elapsed for word in identifiers if host.call("history.search", query=word)["hits"]]
        bare = [host.elapsed for _ in range(200) if host.exchange(("status", {}))]
        rows = [
            ["A bare `status`", spread(bare), "1×"],
            ["An identifier", spread(by_identifier), f"{percentile(by_identifier, 50) / percentile(bare, 50):.1f}×"],
            ["A question", spread(times(host, "history.search", query=QUESTION)), ""],
        ]
        host.session = "small"
        for server in (alone, host):
            server.call("session.open", **OPENING)
            server.seed(Generated(seed=3).steps(), 100)
        small = [times(server, "history.search", query=QUESTION) for server in (alone, host)]
        rows.append(["A question in a small session, alone in its store", spread(small[0]), "1×"])
        rows.append(
            [
                "The same beside the large one",
                spread(small[1]),
                f"{percentile(small[1], 50) / percentile(small[0], 50):.1f}×",
            ]
        )
    table(f"Search with {large:,} stored messages", ["", "p50 / p99, ms", "Ratio"], rows)


def recall(bench: Bench) -> None:
    """Two copies of one store take the same turns, one with `autoRecall` and one without."""
    rows = []
    for size in bench.sizes(10_000, 100_000):
        times: dict[bool, list[float]] = {True: [], False: []}
        recalled = 0
        stores = [shutil.copy(bench.store(size), bench.folder / f"recall-{size}-{is_on}.db") for is_on in times]
        with Host(Path(stores[0])) as on, Host(Path(stores[1])) as off:
            off.call("session.open", settings={"autoRecall": False})
            for host in (on, off):
                host.call("compact", keepRecentTokens=0)
            for question in islice(earlier_subjects(off, size), 100):
                step = [{"role": "assistant", "content": "Done."}, {"role": "user", "content": question}]
                recalled += "<recalled>" in json.dumps(on.turn(step)["messages"])
                off.turn(step)
                times[True].append(on.elapsed)
                times[False].append(off.elapsed)
        rows.append([f"{size:,}", spread(times[False]), spread(times[True]), f"{recalled} of {len(times[True])}"])
    header = ["Stored messages", "Without, p50 / p99, ms", "With", "Turns with passages"]
    table("A user's turn, with and without recall", header, rows)


def earlier_subjects(host: Host, stored: int) -> Iterator[str]:
    """Questions that each repeat a dozen words of something that was said."""
    for seq in random.Random(1).sample(range(1, stored), min(2000, stored - 1)):
        message = host.call("history.get", **{"from": seq, "to": seq})["messages"][0]["message"]
        words = (message["content"] or "").split()
        if message["role"] != "tool" and len(words) >= 12:
            yield f"What did we say about {' '.join(words[:12])}?"


def digest(bench: Bench) -> None:
    """Each digest but the first has the ledger of the one before to carry on, as in a long session."""
    rows = []
    for name, steps in [("An agent's run", bench.steps), ("A chat, with no tools", Generated().chat())]:
        times = []
        with Host(bench.folder / "digest.db", session=name) as host:
            host.call("session.open", **OPENING, settings={"compaction": {"enabled": False}, "autoRecall": False})
            for _ in range(min(20, max(2, bench.largest // 1000))):
                while (prompt := host.turn(next(steps)))["tokens"]["total"] < 0.95 * prompt["budget"]["threshold"]:
                    pass
                # A search first brings the index up to date, which would otherwise run beside the digest.
                host.call("history.search", query="up to date")
                assert host.call("compact")["compacted"]
                times.append(host.elapsed)
        rows.append([name, spread(times)])
    table(f"A digest of a full window of {WINDOW:,} tokens", ["", "p50 / p99, ms"], rows)


def indexing(bench: Bench) -> None:
    """The same turns in two stores. One has been told that its index is up to date for good."""
    times: dict[bool, list[float]] = {True: [], False: []}
    for number in range(10):
        steps = list(islice(bench.steps, 1000))
        for indexes in (True, False) if number % 2 else (False, True):
            store = bench.folder / f"indexing-{indexes}.db"
            with Host(store) as host:
                host.call("session.open", **OPENING)
                if not indexes:
                    with closing(sqlite3.connect(store, isolation_level=None)) as database:
                        database.execute("UPDATE sessions SET indexed_seq = 1e9")
                for step in steps:
                    host.turn(step)
                    times[indexes].append(host.elapsed)
    ratio = percentile(times[True], 50) / percentile(times[False], 50)
    rows = [["Without", spread(times[False]), "1×"], ["With", spread(times[True]), f"{ratio:.2f}×"]]
    table("Turns back to back, with and without indexing", ["", "p50 / p99, ms", "Ratio"], rows)


def large_import(bench: Bench) -> None:
    rows = []
    for megabytes in (bench.largest // 20_000 or 1, bench.largest // 2000 or 10):
        transcript, store = bench.folder / "transcript.jsonl", bench.folder / f"import-{megabytes}.db"
        with transcript.open("w", encoding="utf-8") as file:
            while file.tell() < megabytes << 20:
                file.writelines(json.dumps(message) + "\n" for _ in range(100) for message in next(bench.steps))
        started = time.perf_counter()
        arguments = ["import", str(transcript), "--format", "openai-chat", "--model", "openai/gpt-4o"]
        process = subprocess.Popen([*command(store), *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        assert status == 0
        rows.append(
            [f"{megabytes} MB", f"{seconds:.1f}", f"{megabytes / seconds:.0f}", f"{usage.ru_maxrss / 1024:.0f}"]
        )
    table("Import", ["Transcript", "Seconds", "MB/s", "Peak memory, MB"], rows)


def clients(bench: Bench) -> None:
    for script in sorted(ROOT.glob("clients/*/bench")):
        print(f"\n### The {script.parent.name} client, against bare pipes\n", flush=True)
        subprocess.run([script], check=True, env={**os.environ, "BENCH_LARGEST": str(min(bench.largest, 100_000))})
