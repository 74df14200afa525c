"""A bare host on compactd's pipes, the stores that it times, and how timings are shown."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parent.parent
WINDOW = 200_000
OPENING = {"format": "openai-chat", "model": "openai/gpt-4o", "contextWindow": WINDOW}

Json = dict[str, Any]
# What a host appends between two calls of its model.
Step = list[Json]


def command(store: Path, durability: str = "process") -> list[str]:
    config = store.with_name(f"{durability}.json")
    config.write_text(json.dumps({"store": {"durability": durability}}))
    return [os.environ["COMPACTD"], "--db", str(store), "--config", str(config)]


class Host:
    """One server, with one session in use. `elapsed` is the last exchange's time, without the host's own JSON work."""

    def __init__(self, store: Path, durability: str = "process", session: str = "s") -> None:
        serve = [*command(store, durability), "serve"]
        self.process = subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self._input, self._output = self.process.stdin, self.process.stdout
        self.session, self.elapsed = session, 0.0
        self.cursor: str | None = None
        self.on_request: Callable[[Json], None] = lambda _: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._input.close()
        self.process.wait()

    def write(self, *messages: Json) -> float:
        """Returns the time at which the bytes were ready to go."""
        lines = (json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False) + "\n" for message in messages)
        data, ready = "".join(lines).encode(), time.perf_counter()
        self._input.write(data)
        self._input.flush()
        return ready

    def read_line(self) -> bytes:
        return self._output.readline()

    def exchange(self, *calls: tuple[str, Json]) -> Any:
        """Sends the calls together, and returns the last one's result."""
        started = self.write(*({"id": at, "method": name, "params": params} for at, (name, params) in enumerate(calls)))
        answers: list[bytes] = []
        while len(answers) < len(calls):
            line = self.read_line()
            if b'"method":' not in line[:60]:
                answers.append(line)
            elif "id" in (request := json.loads(line)):
                self.on_request(request)
        self.elapsed = time.perf_counter() - started
        parsed = [json.loads(answer) for answer in answers]
        if errors := [answer["error"] for answer in parsed if "error" in answer]:
            raise RuntimeError(errors[0])
        return max(parsed, key=lambda answer: answer["id"])["result"]

    def call(self, method: str, **params: Any) -> Any:
        return self.exchange((method, {"sessionId": self.session, **params}))

    def turn(self, step: Step, **about: Any) -> Any:
        """Stores a step and gets the next prompt. `about` has the other params of an append."""
        prompt = self.call("context.assemble", since=self.cursor, append={"messages": step, **about})
        self.cursor = prompt["cursor"]
        return prompt

    def seed(self, steps: Iterator[Step], messages: int) -> int:
        """Stores about this many messages, compacting on the way, and returns the bytes of their JSON."""
        stored = size = 0
        while stored < messages:
            batch: Step = []
            while len(batch) < min(200, messages - stored):
                batch += next(steps)
            self.turn(batch)
            stored += len(batch)
            size += len(json.dumps(batch, ensure_ascii=False, separators=(",", ":")).encode())
        # A search first brings the index up to date.
        self.call("history.search", query="up to date")
        return size

    def peak_megabytes(self) -> float:
        """Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


class Bench:
    """What the sections share: a scratch folder, the messages, and stores that take long to fill."""

    def __init__(self, folder: Path, steps: Iterator[Step], largest: int) -> None:
        self.folder, self.steps, self.largest = folder, steps, largest
        self.disk_ratio: dict[int, float] = {}

    def sizes(self, *wanted: int) -> list[int]:
        return sorted({min(size, self.largest) for size in wanted})

    def store(self, messages: int) -> Path:
        """A store whose session `s` has at least this many messages."""
        path = self.folder / f"{messages}.db"
        if not path.exists():
            with Host(path) as host:
                host.call("session.open", **OPENING)
                size = host.seed(self.steps, messages)
            self.disk_ratio[messages] = sum(file.stat().st_size for file in self.folder.glob(f"{path.name}*")) / size
        return path


def percentile(times: Iterable[float], percent: int) -> float:
    ordered = sorted(times)
    return ordered[min(len(ordered) - 1, len(ordered) * percent // 100)]


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f}" if seconds >= 0.1 else f"{seconds * 1000:.3g}"


def spread(times: Sequence[float]) -> str:
    return f"{milliseconds(percentile(times, 50))} / {milliseconds(percentile(times, 99))}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n### {title}\n", *("| " + " | ".join(line) + " |" for line in lines), sep="\n", flush=True)
