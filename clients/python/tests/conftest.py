"""`spawn` gives each test the blocking client, and then the asyncio one behind a blocking front."""

import asyncio
import inspect
import json
import threading
from pathlib import Path

import pytest

import compactd

CLIENTS = Path(__file__).resolve().parents[2]
SCENARIO = json.loads((CLIENTS / "scenario.json").read_text())


class Front:
    def __init__(self, inner, loop):
        self.inner, self.loop = inner, loop

    def __getattr__(self, name):
        member = getattr(self.inner, name)
        if not inspect.iscoroutinefunction(member):
            return member

        def call(*args, **kwargs):
            args = [on_thread(arg) if callable(arg) else arg for arg in args]
            result = asyncio.run_coroutine_threadsafe(member(*args, **kwargs), self.loop).result(30)
            return Front(result, self.loop) if isinstance(result, compactd.AsyncSession) else result

        return call


def on_thread(function):
    return lambda *args: asyncio.to_thread(function, *args)


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "config.json5").write_text("{}")
    return {"db": tmp_path / "store.db", "config": tmp_path / "config.json5"}


@pytest.fixture(params=["threads", "asyncio"])
def spawn(request, paths):
    loop, servers = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def start(summarizer=None, **options):
        options.update(paths, summarizer=summarizer)
        if request.param == "threads":
            server = compactd.spawn(**options)
        else:
            callbacks = {name: on_thread(value) for name, value in options.items() if callable(value)}
            starting = compactd.spawn_async(**options | callbacks)
            server = Front(asyncio.run_coroutine_threadsafe(starting, loop).result(30), loop)
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.close()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def faulty(spawn, tmp_path):
    """Starts a server with a fault. Also returns a function that lists the methods called so far."""
    log = tmp_path / "calls"
    return lambda fault: (
        spawn(binary=CLIENTS / "faulty-sidecar.py", env={"FAULT": fault, "FAULT_LOG": str(log)}),
        lambda: log.read_text().split(),
    )


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def chat(turns):
    filler = SCENARIO["filler"]["text"] * 20
    return [message for turn in range(turns) for message in (user(f"Question {turn}"), assistant(filler))]


SMALL = {"format": "openai-chat", "model": "scripted/agent", "context_window": 8000}
