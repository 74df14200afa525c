"""The delay that each client's wrapper adds to a request, beside that of two proxies that do a like job.

tests/hosts/README.md says what a client's driver does. This file is the proxies' driver.
"""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from host import ROOT, Bench, Json, percentile, table

INSTALLED = Path(os.environ.get("BENCH_PROXIES", ROOT / "target/bench-proxies")).resolve()
PATH = "/v1/chat/completions"
#: The size in bytes of each conversation's first request. The model's window holds about 500 KB.
SIZES = {"small": 2_000, "medium": 150_000, "large": 1_000_000}
WARM_UP = 8
TIMED = 40
ROUNDS = 3

#: Milliseconds for each request, under `direct` and `wrapped`.
Timings = dict[str, list[float]]
Driver = Callable[[int, list[Path], Path], Timings]


class Provider(BaseHTTPRequestHandler):
    """Answers at once without parsing the request, so that its own work hides nothing."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    received: list[int] = []

    def do_POST(self) -> None:
        size = len(self.rfile.read(int(self.headers["content-length"])))
        self.received.append(size)
        choice = {"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
        usage = {"prompt_tokens": size // 4, "completion_tokens": 2, "total_tokens": size // 4 + 2}
        reply = json.dumps({"object": "chat.completion", "model": "gpt-4o", "choices": [choice], "usage": usage})
        head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(reply)}\r\n\r\n"
        self.wfile.write((head + reply).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each request would bury the tables."""


def install() -> dict[str, Driver]:
    node, go = ROOT / "clients/node", ROOT / "target/bench-go-wrapper"
    python = str(INSTALLED / "venv/bin/python")
    steps = [
        [sys.executable, "-m", "venv", str(INSTALLED / "venv")],
        [python, "-m", "pip", "install", "--quiet", "-r", str(ROOT / "benches/peers/proxies.txt")],
        *([] if (node / "node_modules").exists() else [["npm", "ci", "--prefix", str(node), "--silent"]]),
        ["npm", "run", "--prefix", str(node), "--silent", "build"],
        ["go", "build", "-C", str(ROOT / "clients/go"), "-o", str(go), "./internal/wrapper"],
    ]
    for step in steps:
        subprocess.run(step, check=True, stdout=sys.stderr)
    cliff = "cliff serve --host 127.0.0.1 --port {port} --threshold 100000 --openai-upstream {upstream}"
    headroom = (
        "headroom proxy --host 127.0.0.1 --port {port} --openai-api-url {upstream} --no-telemetry --disable-kompress "
        "--no-subscription-tracking --no-rate-limit --no-cache"
    )
    return {
        "CliffCompaction": partial(drive_proxy, cliff),
        "Headroom": partial(drive_proxy, headroom),
        "compactd, Node": partial(drive_client, ["node", str(node / "scripts/bench-wrapper.js")]),
        "compactd, Python": partial(drive_client, [python, str(ROOT / "clients/python/benches/wrapper.py")]),
        "compactd, Go": partial(drive_client, [str(go)]),
    }


def environment(home: Path) -> dict[str, str]:
    """No side gets the user's home, settings or keys, and none reports its use or downloads anything."""
    (tokenizers,) = INSTALLED.glob("venv/lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
    return {
        "PATH": f"{INSTALLED / 'venv/bin'}:{os.environ['PATH']}",
        "HOME": str(home),
        "TMPDIR": str(home),
        "COMPACTD": os.environ["COMPACTD"],
        "PYTHONPATH": str(ROOT / "clients/python/src"),
        "HEADROOM_OFFLINE": "1",
        "HEADROOM_BEACON": "off",
        "HEADROOM_UPDATE_CHECK": "off",
        "TIKTOKEN_CACHE_DIR": str(tokenizers),
    }


def drive_client(command: list[str], port: int, bodies: list[Path], home: Path) -> Timings:
    output = subprocess.check_output([*command, f"http://127.0.0.1:{port}{PATH}", *bodies], env=environment(home))
    timings: Timings = json.loads(output)
    return timings


def drive_proxy(command: str, port: int, bodies: list[Path], home: Path) -> Timings:
    timings: Timings = {"direct": [], "wrapped": []}
    with closing(HTTPConnection("127.0.0.1", port)) as direct, proxy(command, port, home) as wrapped:
        for body in map(Path.read_bytes, bodies):
            for name, connection in (("direct", direct), ("wrapped", wrapped)):
                started = time.perf_counter()
                connection.request(
                    "POST", PATH, body, {"content-type": "application/json", "authorization": "Bearer x"}
                )
                response = connection.getresponse()
                text = response.read()
                timings[name].append((time.perf_counter() - started) * 1000)
                if response.status != 200:
                    raise RuntimeError(f"{command}: {response.status} {text!r}")
    return timings


@contextmanager
def proxy(command: str, upstream_port: int, home: Path) -> Iterator[HTTPConnection]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = command.format(port=port, upstream=f"http://127.0.0.1:{upstream_port}").split()
    log = home / "proxy.log"
    with log.open("w") as output:
        process = subprocess.Popen(arguments, env=environment(home), cwd=home, stdout=output, stderr=output)
    try:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            while process.poll() is None:
                try:
                    connection.connect()
                    break
                except ConnectionRefusedError:
                    time.sleep(0.1)
            else:
                raise RuntimeError(f"{arguments[0]} did not start: {log.read_text()}")
            yield connection
    finally:
        process.terminate()
        process.wait()


def write_conversation(bench: Bench, name: str, size: int) -> list[Path]:
    """Each request has one more step than the one before it."""
    messages: list[Json] = [
        {"role": "system", "content": "You are a coding agent."},
        {"role": "user", "content": "Go."},
    ]
    while len(json.dumps(messages)) < size:
        messages += next(bench.steps)
    bodies = [bench.folder / f"{name}-{number}.json" for number in range(WARM_UP + TIMED)]
    for body in bodies:
        messages += next(bench.steps)
        body.write_text(json.dumps({"model": "gpt-4o", "messages": messages}, ensure_ascii=False), encoding="utf-8")
    return bodies


def run(bench: Bench) -> None:
    drivers = install()
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        for name, size in SIZES.items():
            compare(bench, drivers, provider.server_address[1], name, write_conversation(bench, name, size))
        provider.shutdown()


def compare(bench: Bench, drivers: dict[str, Driver], port: int, name: str, bodies: list[Path]) -> None:
    delays: dict[str, list[float]] = {side: [] for side in drivers}
    share_sent: dict[str, float] = {}
    for number, side in enumerate(list(drivers) * int(os.environ.get("BENCH_ROUNDS", ROUNDS))):
        home = bench.folder / f"{name}-home-{number}"
        home.mkdir()
        Provider.received.clear()
        timings = drivers[side](port, bodies, home)
        pairs = list(zip(timings["direct"], timings["wrapped"], strict=True))
        delays[side] += [wrapped - direct for direct, wrapped in pairs[WARM_UP:]]
        # This shows a side that is quick only because it passes requests on as they are.
        share_sent[side] = sum(Provider.received[1::2]) / sum(Provider.received[::2])

    median = {side: percentile(delays[side], 50) for side in drivers}
    rows = []
    for side in drivers:
        leads = " / ".join(f"{median[peer] / median[side]:.1f}×" for peer in ("CliffCompaction", "Headroom"))
        delay = f"{median[side]:.2f} / {percentile(delays[side], 99):.1f}"
        rows.append([side, delay, leads if side.startswith("compactd") else "", f"{share_sent[side]:.0%}"])
    first, last = (f"{body.stat().st_size / 1000:,.0f}" for body in (bodies[WARM_UP], bodies[-1]))
    header = ["", "Added delay p50 / p99, ms", "Our lead over CliffCompaction / Headroom", "Bytes sent on"]
    table(f"Wrappers and proxies, on {name} requests ({first} to {last} KB)", header, rows)
