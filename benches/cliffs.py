"""Habits of hosts that could make a turn slow, each at its usual size and at ten times that."""

import base64
import json
import random
import struct
import threading
import time
from collections.abc import Callable
from pathlib import Path

from host import OPENING, Bench, Host, Json, milliseconds, percentile, spread, table

SCALES = (1, 10)
# The window is large enough that nothing is compacted, so the live context grows with the size.
ROOMY = {**OPENING, "contextWindow": 2_000_000}
EXCHANGE = [{"role": "user", "content": "And then?"}, {"role": "assistant", "content": "Then the tests ran."}]


def run(bench: Bench) -> None:
    habits: list[tuple[str, int, Callable[[Path, int], list[float]]]] = [
        ("A turn with a new system prompt and 40 tools, of so many turns", 300, changing_prompt),
        ("A turn with usage, in one process, of so many turns", 300, lambda store, size: taking_turns(store, size, 1)),
        ("The same in two processes that take turns", 300, lambda store, size: taking_turns(store, size, 2)),
        ("A turn among so many sessions of 20 screenshots", 3, screenshots),
        ("A pin, of so many", 300, pins),
        ("A reply and its rewind, of so many", 300, rewinds),
        ("A result, of so many for one reply", 300, results),
    ]
    rows = []
    for number, (title, usual, measure) in enumerate(habits):
        row = [title]
        for size in (min(usual * scale, bench.largest) for scale in SCALES):
            store = bench.folder / f"cliff-{number}-{len(row)}.db"
            times = measure(store, size)
            # Where the cost grows, the last tenth shows it.
            median = percentile(times[-max(1, len(times) // 10) :], 50)
            row += [f"{size:,}", milliseconds(median), f"{store.stat().st_size / 2**20:.1f}"]
            store.unlink()
        rows.append(row)
    table("The median of the last tenth", ["", *(("Size", "ms", "Store, MB") * len(SCALES))], rows)


def changing_prompt(store: Path, turns: int) -> list[float]:
    parameters = {"type": "object", "properties": {name: {"type": "string"} for name in ("path", "text", "mode")}}
    function = {"description": "Changes the repository, and reports the outcome. " * 10, "parameters": parameters}
    tools = [{"type": "function", "function": {"name": f"tool_{number}", **function}} for number in range(40)]
    rules, times = "Follow the rules of the project. " * 300, []
    with Host(store) as host:
        # An ordinary window keeps the prompt, which has to be sent whole after each change, the same at both sizes.
        host.call("session.open", **{**OPENING, "contextWindow": 16_000}, tools=tools)
        for turn in range(turns):
            host.call("session.open", system=f"{rules}The time is {turn}.")
            opening = host.elapsed
            host.turn(EXCHANGE)
            times.append(opening + host.elapsed)
    return times


def taking_turns(store: Path, turns: int, processes: int) -> list[float]:
    """Each reply's usage is a decision that the next process has to take in."""
    times = []
    with Host(store) as first, Host(store) as second:
        first.call("session.open", **ROOMY)
        prompt = first.turn(EXCHANGE[:1])
        for turn in range(turns):
            host = (first, second)[turn % processes]
            usage = {"prompt_tokens": prompt["tokens"]["total"], "completion_tokens": 5}
            append = {"sessionId": "s", "messages": EXCHANGE[::-1], "usage": usage, "cursor": prompt["cursor"]}
            assemble = {"sessionId": "s", "since": prompt["cursor"]}
            prompt = host.exchange(("session.append", append), ("context.assemble", assemble))
            times.append(host.elapsed)
    return times


def screenshots(store: Path, sessions: int) -> list[float]:
    header = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", 1280, 800)
    url = "data:image/png;base64," + base64.b64encode(header + random.Random(1).randbytes(450_000)).decode()
    screenshot = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
    times, cursors = [], {}
    with Host(store) as host:
        for host.session in map(str, range(sessions)):
            host.call("session.open", **ROOMY)
            cursors[host.session] = host.turn([screenshot, EXCHANGE[1]] * 20)["cursor"]
        for _ in range(20):
            for host.session, host.cursor in cursors.items():
                cursors[host.session] = host.turn(EXCHANGE)["cursor"]
                times.append(host.elapsed)
    return times


def pins(store: Path, count: int) -> list[float]:
    with Host(store) as host:
        host.call("session.open", **ROOMY)
        host.turn(EXCHANGE * count)
        return [host.elapsed for seq in range(count) if host.call("history.mark", seq=2 * seq + 1, **{"as": "pinned"})]


def rewinds(store: Path, count: int) -> list[float]:
    append = ("session.append", {"sessionId": "s", "messages": EXCHANGE[1:]})
    rewind = ("session.rewind", {"sessionId": "s", "to": 1})
    with Host(store) as host:
        host.call("session.open", **ROOMY)
        host.turn(EXCHANGE[:1])
        return [host.elapsed for _ in range(count) if host.exchange(append, rewind)]


def results(store: Path, count: int) -> list[float]:
    function = {"name": "read", "arguments": "{}"}
    calls = [{"id": f"call_{number}", "type": "function", "function": function} for number in range(count)]
    answers = [{"role": "tool", "tool_call_id": call["id"], "content": "Done."} for call in calls]
    with Host(store) as host:
        host.call("session.open", **ROOMY)
        host.turn(EXCHANGE[:1])
        host.call("session.append", messages=[{"role": "assistant", "tool_calls": calls}])
        return [host.elapsed for answer in answers if host.call("session.append", messages=[answer])]


def neighbours(bench: Bench) -> None:
    """Appends to a light session, one every millisecond, for as long as a heavy request runs."""
    sizes = bench.sizes(10_000, 100_000)
    rows: dict[str, list[str]] = {}
    for size in sizes:
        with Host(bench.folder / f"neighbours-{size}.db", session="long") as host:
            host.call("session.open", **OPENING)
            host.seed(bench.steps, size)
            for start in range(0, size, 100):
                openings = ({**OPENING, "sessionId": f"user-{number}"} for number in range(start, start + 100))
                host.exchange(*(("session.open", opening) for opening in openings))
            host.exchange(("session.open", {**OPENING, "sessionId": "light"}))
            long = {"sessionId": "long"}
            requests: list[tuple[str, str, Json]] = [
                ("`session.list`, a page of 100", "session.list", {"limit": 100}),
                ("`session.list`, all", "session.list", {}),
                (
                    "Excluding message 3, which voids every summary",
                    "history.mark",
                    {**long, "seq": 3, "as": "excluded"},
                ),
                ("The `context.assemble` after that", "context.assemble", long),
                ("`session.rewind` to message 2", "session.rewind", {**long, "to": 2}),
                ("`session.delete`", "session.delete", long),
            ]
            for title, method, params in requests:
                duration, waits = beside(host, method, params)
                rows.setdefault(title, []).extend([milliseconds(duration), spread(waits)])
    header = [cell for size in sizes for cell in (f"{size:,}: the request", "A light append, p50 / p99")]
    title = "Beside a heavy request, in ms, by the number of sessions and of messages in the long one"
    table(title, ["", *header], ([name, *cells] for name, cells in rows.items()))


def beside(host: Host, method: str, params: Json) -> tuple[float, list[float]]:
    """Returns how long the heavy request took, and each light one. These are sent on time, answered or not."""
    sent: dict[int, float] = {}
    answered: dict[int, float] = {}
    lines: list[bytes] = []
    is_done = threading.Event()

    def send_light_requests() -> None:
        append = {"method": "session.append", "params": {"sessionId": "light", "messages": EXCHANGE[:1]}}
        while not is_done.is_set():
            number = len(sent)
            sent[number] = host.write({"id": number, **append})
            time.sleep(0.001)

    time.sleep(0.5)
    sent[0] = host.write({"id": 0, "method": method, "params": params})
    sender = threading.Thread(target=send_light_requests)
    sender.start()
    while len(answered) < len(sent) or not is_done.is_set():
        # Parsing a large response here would count against the light requests behind it.
        line = host.read_line()
        if b'"method":' not in line[:60]:
            answered[int(line[:60].split(b'"id":')[1].split(b",")[0])] = time.perf_counter()
            lines.append(line)
        if 0 in answered and len(sent) > 1:
            is_done.set()
            sender.join()
    assert all("result" in json.loads(line) for line in lines)
    heavy, *light = (answered[number] - sent[number] for number in sorted(sent))
    return heavy, light
