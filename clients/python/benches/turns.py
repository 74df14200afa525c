"""The program that ../../bench.py times. Its first argument is `blocking` or `asyncio`."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Generator
from typing import Any

import compactd

mode, client_store, bare_store, config, turns, text = sys.argv[1:]
COMMAND = [os.environ["COMPACTD"], "serve", "--db", bare_store, "--config", config]
QUESTION, ANSWER = [{"role": "user", "content": text}], [{"role": "assistant", "content": text}]
times: dict[str, list[float]] = {"client": [], "bare": []}


def bare_requests() -> Generator[bytes, Any, None]:
    """Yields request lines for ever, three to a turn, and is sent each one's result."""

    def line(method: str, **params: Any) -> bytes:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"sessionId": "bench", **params}}
        return json.dumps(request).encode() + b"\n"

    messages: list[Any] = []
    cursor = None
    for turn in range(sys.maxsize):
        yield line("session.append", messages=QUESTION, key=f"q{turn}")
        delta = yield line("context.assemble", since=cursor)
        messages[delta["keep"] :] = delta["messages"]
        cursor, usage = delta["cursor"], {"prompt_tokens": delta["tokens"]["total"]}
        yield line("session.append", messages=ANSWER, key=f"a{turn}", usage=usage, cursor=cursor)


def model(prompt: compactd.Prompt) -> compactd.Reply:
    return compactd.Reply(ANSWER, {"prompt_tokens": prompt.tokens["total"]})


async def async_model(prompt: compactd.Prompt) -> compactd.Reply:
    return model(prompt)


def record(side: str, start: float) -> float:
    now = time.perf_counter()
    times[side].append((now - start) * 1e6)
    return now


def with_threads() -> None:
    pipe, requests = subprocess.PIPE, bare_requests()
    with (
        compactd.spawn(db=client_store, config=config) as server,
        subprocess.Popen(COMMAND, stdin=pipe, stdout=pipe) as bare,
    ):
        assert bare.stdin and bare.stdout
        session, line, start = server.open(session_id="bench"), next(requests), time.perf_counter()
        for _ in range(int(turns)):
            session.append(QUESTION)
            session.call_model(model)
            start = record("client", start)
            for _ in range(3):
                os.write(bare.stdin.fileno(), line)
                while "id" not in (response := json.loads(bare.stdout.readline())):
                    pass
                line = requests.send(response["result"])
            start = record("bare", start)


async def with_asyncio() -> None:
    pipe, requests = subprocess.PIPE, bare_requests()
    bare = await asyncio.create_subprocess_exec(*COMMAND, stdin=pipe, stdout=pipe, limit=1 << 26)
    assert bare.stdin and bare.stdout
    async with await compactd.spawn_async(db=client_store, config=config) as server:
        session, line, start = await server.open(session_id="bench"), next(requests), time.perf_counter()
        for _ in range(int(turns)):
            await session.append(QUESTION)
            await session.call_model(async_model)
            start = record("client", start)
            for _ in range(3):
                bare.stdin.write(line)
                while "id" not in (response := json.loads(await bare.stdout.readline())):
                    pass
                line = requests.send(response["result"])
            start = record("bare", start)
    bare.stdin.close()
    await bare.wait()


if mode == "asyncio":
    asyncio.run(with_asyncio())
else:
    with_threads()
print(json.dumps(times))
