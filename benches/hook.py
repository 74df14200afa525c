"""`compactd hook` on a long log of Claude Code or Codex that was imported before, with the start of the process."""

import json
import subprocess
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from host import Bench, Json, Step, command, milliseconds, spread, table

# An agent compacts after about this much of its log.
BYTES_BETWEEN_COMPACTIONS = 700_000
ROUNDS = 30
SUMMARY = "Files were read and edited one by one."
EVENTS: dict[str, Json] = {
    "Before a recall": {"hook_event_name": "PreToolUse"},
    "After a compaction": {"hook_event_name": "SessionStart", "source": "compact"},
}


def text_of(message: Json) -> str:
    return str(message.get("content") or "Next.")


class ClaudeCode:
    name, file_name = "Claude Code", "session.jsonl"
    logs_compaction_before_hook = False

    def __init__(self) -> None:
        self.parent: str | None = None

    def line(self, kind: str, **fields: object) -> Json:
        parent, self.parent = self.parent, str(uuid.uuid4())
        return {"type": kind, "uuid": self.parent, "parentUuid": parent, "sessionId": "s", **fields}

    def opening(self) -> list[Json]:
        return []

    def lines(self, message: Json) -> Iterator[Json]:
        blocks: list[Json] = [{"type": "text", "text": text_of(message)}]
        if message["role"] == "assistant":
            for call in message.get("tool_calls", []):
                name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
                blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
            yield self.line("assistant", message={"model": "claude-sonnet-4-6", "content": blocks})
            return
        if message["role"] == "tool":
            blocks = [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text_of(message)}]
        yield self.line("user", message={"role": "user", "content": blocks})

    def compaction(self) -> list[Json]:
        boundary = self.line("system", subtype="compact_boundary", compactMetadata={"trigger": "manual"})
        return [boundary, self.line("user", isCompactSummary=True, message={"role": "user", "content": SUMMARY})]


class Codex:
    name, file_name = "Codex", "rollout-session.jsonl"
    logs_compaction_before_hook = True

    def opening(self) -> list[Json]:
        header = {"type": "session_meta", "payload": {"id": "s", "model_provider": "openai"}}
        return [header, {"type": "turn_context", "payload": {"model": "gpt-5"}}]

    def lines(self, message: Json) -> Iterator[Json]:
        if message["role"] == "tool":
            items = [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": text_of(message)}]
        else:
            items = [{"type": "message", "role": message["role"], "content": text_of(message)}]
        for call in message.get("tool_calls", []):
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
        return ({"type": "response_item", "payload": item} for item in items)

    def compaction(self) -> list[Json]:
        history = [{"type": "message", "role": "user", "content": SUMMARY}]
        return [{"type": "compacted", "payload": {"message": SUMMARY, "replacement_history": history}}]


class Session:
    """An agent's log, and the store that the hook imports it into."""

    def __init__(self, agent: ClaudeCode | Codex, folder: Path, steps: Iterator[Step]) -> None:
        self.agent, self.steps = agent, steps
        self.log, self.store = folder / agent.file_name, folder / f"{agent.file_name}.db"
        self.write(agent.opening())

    def write(self, lines: list[Json]) -> None:
        with self.log.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(line) + "\n" for line in lines)

    def grow(self, size: int) -> None:
        goal = self.log.stat().st_size + size
        while self.log.stat().st_size < goal:
            self.write([line for message in next(self.steps) for line in self.agent.lines(message)])

    def time_hook(self, fields: Json) -> float:
        event = json.dumps({"session_id": "s", "transcript_path": str(self.log), **fields})
        argv, started = [*command(self.store, "power"), "hook", "--max-bytes", "48000"], time.perf_counter()
        answer = subprocess.run(argv, input=event, text=True, capture_output=True, check=True).stdout
        seconds = time.perf_counter() - started
        assert "additionalContext" in answer if "source" in fields else not answer, answer
        return seconds

    def time_compaction(self) -> float:
        """A whole window of work is new, as when no hook has run since the last compaction."""
        self.grow(BYTES_BETWEEN_COMPACTIONS)
        if self.agent.logs_compaction_before_hook:
            self.write(self.agent.compaction())
        seconds = self.time_hook(EVENTS["After a compaction"])
        if not self.agent.logs_compaction_before_hook:
            self.write(self.agent.compaction())
        return seconds


def run(bench: Bench) -> None:
    megabytes, rows = min(20, bench.largest // 5000 or 1), []
    agents: list[ClaudeCode | Codex] = [ClaudeCode(), Codex()]
    for agent in agents:
        session = Session(agent, bench.folder, bench.steps)
        while session.log.stat().st_size < megabytes << 20:
            session.grow(BYTES_BETWEEN_COMPACTIONS)
            session.write(agent.compaction())
        session.grow(BYTES_BETWEEN_COMPACTIONS // 2)
        row = [agent.name, milliseconds(session.time_hook(EVENTS["Before a recall"]))]
        for fields in EVENTS.values():
            times = []
            for _ in range(ROUNDS):
                session.grow(1)
                times.append(session.time_hook(fields))
            row.append(spread(times))
        rows.append([*row, spread([session.time_compaction() for _ in range(5)])])
    header = ["", "First import, ms", "One new step", "One new step, and the notes", "0.7 MB new, and the notes"]
    table(f"`compactd hook` on a log of {megabytes} MB, p50 / p99 in ms", header, rows)
