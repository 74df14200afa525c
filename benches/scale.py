"""Whether a turn, a resume and a digest cost the same however much is stored.

In each round every store gets the same live context and the same turns, so only the stored history differs.
"""

import time
from collections import defaultdict
from itertools import islice

from host import OPENING, WINDOW, Bench, Host, Step, milliseconds, percentile, table

ROUNDS = 24
TURNS = 100


def run(bench: Bench) -> None:
    sizes = bench.sizes(1000, 10_000, 100_000, 1_000_000)
    stores = {size: bench.store(size) for size in sizes}
    figures: dict[tuple[str, int], list[float]] = defaultdict(list)
    for number in range(ROUNDS):
        steps = full_window(bench)
        # Each store takes each place in the order equally often.
        for size in sizes[number % len(sizes) :] + sizes[: number % len(sizes)]:
            store = stores[size]
            with Host(store) as host:
                host.call("compact", keepRecentTokens=0)
                host.turn([message for step in steps[:-TURNS] for message in step])
                for step in steps[-TURNS:]:
                    host.turn(step)
                    figures["A turn", size].append(host.elapsed)
            started = time.perf_counter()
            with Host(store) as host:
                host.exchange(("session.open", {"sessionId": "s"}), ("context.assemble", {"sessionId": "s"}))
                figures["Start and resume", size].append(time.perf_counter() - started)
                # The tokenizer loads in the background, and is not what is timed next.
                host.turn([{"role": "user", "content": "Go on."}])
                assert host.call("compact")["compacted"]
                figures["Digest of a full window", size].append(host.elapsed)
                figures["memory", size].append(host.peak_megabytes())

    def row(name: str) -> list[str]:
        medians = [percentile(figures[name, size], 50) for size in sizes]
        return [f"{name}, ms", *(f"{milliseconds(median)} ({median / medians[0]:.2f}×)" for median in medians)]

    rows = [row(name) for name in ("A turn", "Start and resume", "Digest of a full window")]
    rows.append(["Peak memory, MB", *(f"{max(figures['memory', size]):.0f}" for size in sizes)])
    rows.append(["Disk with the index, over the messages' JSON", *(f"{bench.disk_ratio[size]:.2f}" for size in sizes)])
    table("Medians by stored messages, with the same live context", ["", *(f"{size:,}" for size in sizes)], rows)


def full_window(bench: Bench) -> list[Step]:
    """Steps that come close to the threshold, leaving room for a summary before them."""
    steps: list[Step] = []
    with Host(bench.folder / "measuring.db", session=str(time.time())) as host:
        host.call("session.open", **{**OPENING, "contextWindow": 10 * WINDOW})
        for step in islice(bench.steps, 100_000):
            if host.turn(step)["tokens"]["total"] > WINDOW * 0.85:
                break
            steps.append(step)
    return steps
