"""Drives compactd, LangGraph and the OpenAI Agents SDK from Python. peers.py says how it is called."""

import asyncio
import itertools
import json
import resource
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from host import OPENING, WINDOW, Host, Step

FREE_SUMMARY = "The work so far is summarised here. " * 100
# The Agents SDK's session has no compaction, so it is asked for about as many items as a full window holds.
AGENTS_ITEMS = 1000

Side = Iterator[tuple[Callable[[Step], object], Callable[[], float]]]


def own_peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@contextmanager
def compactd(folder: Path, durability: str) -> Side:
    with Host(folder / "store.db", durability) as host:
        host.call("session.open", **OPENING)
        host.cursor = host.call("context.assemble")["cursor"]
        yield host.turn, host.peak_megabytes


@contextmanager
def langgraph(folder: Path, _: str) -> Side:
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, MessagesState, StateGraph

    model = GenericFakeChatModel(messages=itertools.repeat(FREE_SUMMARY))
    middleware = SummarizationMiddleware(model, trigger=("tokens", WINDOW - 20_000), keep=("tokens", 20_000))
    builder = StateGraph(MessagesState).add_node("fit", lambda state: middleware.before_model(state, None) or {})
    saver = SqliteSaver(sqlite3.connect(folder / "store.db", check_same_thread=False))
    graph, thread = builder.add_edge(START, "fit").compile(checkpointer=saver), {"configurable": {"thread_id": "s"}}
    graph.get_state(thread)
    # `exit` writes one checkpoint for the turn, which is the cheapest setting that stores it.
    yield lambda step: graph.invoke({"messages": step}, thread, durability="exit"), own_peak_megabytes


@contextmanager
def agents(folder: Path, _: str) -> Side:
    from agents import SQLiteSession

    session = SQLiteSession("s", folder / "store.db")

    async def turn(step: Step) -> Any:
        await session.add_items(step)
        return await session.get_items(limit=AGENTS_ITEMS)

    with asyncio.Runner() as runner:
        runner.run(turn([]))
        yield lambda step: runner.run(turn(step)), own_peak_megabytes


def main(side: str, phase: str, folder: str, steps_file: str) -> None:
    steps = json.loads(Path(steps_file).read_text())
    if phase == "seed":
        steps = [
            [message for step in steps[start : start + 50] for message in step] for start in range(0, len(steps), 50)
        ]
    started, turns = time.perf_counter(), []
    with {"langgraph": langgraph, "agents": agents}.get(side, compactd)(Path(folder), side) as (turn, peak_megabytes):
        resume = time.perf_counter() - started
        for step in steps:
            before = time.perf_counter()
            turn(step)
            turns.append(time.perf_counter() - before)
        print(json.dumps({"resume": resume, "turns": turns, "megabytes": peak_megabytes()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
