"""Every method through the pipes, and every command as a whole process, by the size of the session."""

import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from host import OPENING, ROOT, Bench, Host, command, spread, table
from workload import KINDS, Generated

ROUNDS = 100
SLOW_ROUNDS = 10
QUESTION = "what happens when the summary of the session does not fit the window?"
OVERFLOW = {"status": 400, "body": "This request exceeds the context window of the model."}

Times = dict[str, list[float]]


def run(bench: Bench) -> None:
    sizes = bench.sizes(100, 10_000, 1_000_000)
    for title, measure in (
        ("Commands, as whole processes", time_commands),
        ("Methods, through the pipes", time_methods),
    ):
        columns = [measure(bench, bench.store(size)) for size in sizes]
        rows = [[name, *(spread(column[name]) for column in columns)] for name in columns[0]]
        table(f"{title}: p50 / p99 in ms, by stored messages", ["", *(f"{size:,}" for size in sizes)], rows)


def time_methods(bench: Bench, store: Path) -> Times:
    times: Times = defaultdict(list)
    with Host(store) as host:

        def timed(name: str, rounds: int, action: Callable[[], object]) -> None:
            for _ in range(rounds):
                action()
                times[name].append(host.elapsed)

        def plain(method: str, rounds: int = ROUNDS, label: str = "", **params: object) -> None:
            timed(f"`{method}`{label}", rounds, lambda: host.call(method, **params))

        plain("session.open")
        for method in ("status", "context.list", "context.detail", "context.map", "history.tools"):
            plain(method)
        plain("context.assemble", label=", the whole prompt")
        timed("`session.list`", ROUNDS, lambda: host.exchange(("session.list", {})))
        plain("history.get", label=", 10 messages", **{"from": 3, "to": 12})
        plain("history.call", name="history_get", arguments={"handle": "#3"})
        identifier = host.call("history.get", **{"from": 3, "offset": 0})["range"]["text"].split()[-1]
        plain("history.search", label=", an identifier", query=identifier)
        plain("history.search", SLOW_ROUNDS, ", a question", query=QUESTION)
        plain("prune", SLOW_ROUNDS, ", dry run", dryRun=True)
        plain("compact", SLOW_ROUNDS, ", dry run", dryRun=True, keepRecentTokens=0)
        for _ in range(SLOW_ROUNDS):
            last_seq = host.call("session.append", messages=next(bench.steps))["lastSeq"]
            plain("session.append", 1, messages=next(bench.steps))
            plain("history.mark", 1, seq=last_seq, **{"as": "normal"})
            plain("session.rewind", 1, to=last_seq)
            successor = host.call("session.reset")["sessionId"]
            times["`session.reset`"].append(host.elapsed)
            host.exchange(("session.delete", {"sessionId": successor}))
            times["`session.delete`, a new session"].append(host.elapsed)
        for _ in range(SLOW_ROUNDS):
            host.turn([message for _ in range(40) for message in next(bench.steps)])
            plain("context.recover", 1, ", an overflow", error=OVERFLOW)
        for kind in KINDS:
            for step in islice(Generated(seed=2).steps(kind), 3 * ROUNDS):
                host.turn(step)
                times[f"A turn: {kind}"].append(host.elapsed)
        billed = host.turn(next(bench.steps))["tokens"]["total"]
        for number, step in enumerate(islice(Generated(seed=2).steps(), 3 * ROUNDS)):
            usage = {"prompt_tokens": billed, "completion_tokens": len(str(step[0])) // 4}
            billed = host.turn(step, usage=usage, key=f"turn-{number}")["tokens"]["total"]
            times["A turn: code, with usage and a key"].append(host.elapsed)

        # These are given, or give back, a whole history, so they are timed on one of fixed length.
        host.session = "synced"
        host.call("session.open", **OPENING)
        history = [message for _ in range(50) for message in next(bench.steps)]
        for _ in range(SLOW_ROUNDS):
            history += next(bench.steps)
            plain("session.sync", 1, ", about 100 messages", messages=history)
        plain("session.export", SLOW_ROUNDS, ", about 100 messages")
        exported = host.call("session.export")["content"]
        for number in range(SLOW_ROUNDS):
            host.session = f"imported {number}"
            plain("session.import", 1, ", about 100 messages", content=exported)
    return times


def time_commands(bench: Bench, store: Path) -> Times:
    commands = [
        ["status", "s"],
        ["sessions"],
        ["context", "list", "s"],
        ["context", "detail", "s"],
        ["context", "map", "s"],
        ["search", "s", "summary"],
        ["show", "s", "3"],
        ["log", "s"],
        ["prune", "s", "--dry-run"],
        ["compact", "s", "--dry-run"],
        ["reset", "s"],
        ["config", "validate"],
        ["replay", "samples/double-charge.jsonl", "--window", "16000"],
    ]
    times: Times = defaultdict(list)
    for arguments in commands * SLOW_ROUNDS:
        whole = [*command(store), *arguments]
        started = time.perf_counter()
        subprocess.run(whole, check=True, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        times[f"`{' '.join(arguments)}`"].append(time.perf_counter() - started)
    return times
