#!/usr/bin/env python3
"""Runs compactd against a real llama.cpp server and a real Ollama, with SmolLM2-135M as the summariser.

Needs micromamba, and about 2 GB in the cache folder. COMPACTD names the binary (default: target/release/compactd).
The model is too small to summarise well, so this checks the plumbing and the ledger, and not the narrative.
It also has llama.cpp render compactd's prompts under the chat templates of Mistral, Gemma and Qwen.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import servers
import templates
from relay import relay

WINDOW = 2048
STEPS = 14
RULE = "Never restart the database orders-db-7."
PENDING = "Now write the report to reports/audit-2291.md."
BINARY = os.environ.get("COMPACTD", str(Path(__file__).resolve().parents[2] / "target/release/compactd"))


def path_of(step: int) -> str:
    return f"services/billing/job_{step:02}.py"


def conversation() -> list[dict[str, Any]]:
    """A tool loop that is longer than the summariser's window, and then a request that nobody has answered."""
    messages: list[dict[str, Any]] = [{"role": "user", "content": f"Check each billing job for faults. {RULE}"}]
    for step in range(STEPS):
        function = {"name": "check_job", "arguments": json.dumps({"path": path_of(step)})}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        report = " ".join(f"Batch {batch} was read, priced and written without a fault." for batch in range(13))
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": report})
    return [*messages, {"role": "assistant", "content": "All jobs are sound."}, {"role": "user", "content": PENDING}]


@contextmanager
def compactd(config: dict[str, Any]) -> Iterator[Callable[..., dict[str, Any]]]:
    """Yields a function that calls a method of a fresh server, and returns its whole response."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config), encoding="utf-8")
        command = [BINARY, "serve", "--db", f"{folder}/store.db", "--config", f"{folder}/config.json"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as server:

            def call(method: str, **params: Any) -> dict[str, Any]:
                assert server.stdin and server.stdout
                request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
                print(json.dumps(request), file=server.stdin, flush=True)
                messages: Iterator[dict[str, Any]] = map(json.loads, server.stdout)
                return next(message for message in messages if "id" in message)

            yield call


def check(provider: str, url: str, count_tokens: Callable[[str], int]) -> dict[str, bool]:
    """Whether each claim holds for this server."""
    model, messages = f"{provider}/{servers.MODEL}", conversation()
    with relay(url) as (relay_url, completions):
        config = {
            "models": {"providers": {provider: {"baseUrl": relay_url}}},
            "agents": {"defaults": {"compaction": {"model": model, "mode": "default", "timeoutSeconds": 600}}},
        }
        with compactd(config) as call:
            call("session.open", sessionId="local", format="openai-chat", model=model, contextWindow=131_072)
            window = call("status", sessionId="local")["result"]["budget"]["window"]

            call("session.open", sessionId="s", format="openai-chat", model="hosted/large", contextWindow=32_768)
            call("session.append", sessionId="s", messages=messages)
            # So weak a model often rambles until it is cut off. That must change nothing, and may be tried again.
            untouched = True
            for _ in range(8):
                response = call("compact", sessionId="s", keepRecentTokens=0)
                view = call("context.assemble", sessionId="s")["result"]["messages"]
                if "result" in response:
                    break
                print(f"{provider}: {response['error']['message']}")
                untouched &= view == messages

    sizes = [(count_tokens(completion.text), completion.tokens_read or 0) for completion in completions]
    print(f"{provider}: tokens sent and read (with the chat template), by call: {sizes}")
    # An attempt reuses the notes of the one before, and repeats only the call that failed.
    chunks, shown = {completion.text for completion in completions}, json.dumps(view)
    committed = response.get("result", {}).get("summarySource") == "model"
    return {
        f"the loaded window of {WINDOW} beats the advertised one": window == WINDOW,
        "the history went in several chunks": len(chunks) > 1,
        "every chunk fitted": all(completion.status == 200 for completion in completions),
        "the server read every chunk whole": all(sent <= read < WINDOW for sent, read in sizes),
        "every call was in a chunk": all(path_of(step) in "".join(chunks) for step in range(STEPS)),
        "a failed summary changed nothing": untouched,
        "the model's summary was committed": committed and len(view) < len(messages),
        "the rule and the open request survive": committed and RULE in shown and PENDING in shown,
        "every path survives": committed and all(path_of(step) in shown for step in range(STEPS)),
    }


def report(subject: str, claims: dict[str, bool]) -> bool:
    for claim, holds in claims.items():
        print(f"{'ok  ' if holds else 'FAIL'} {subject}: {claim}", flush=True)
    return all(claims.values())


def check_summaries(cache: Path, gguf: str, ollama_url: str) -> bool:
    with servers.llama_cpp(cache, gguf, WINDOW) as llama_url:

        def count_tokens(text: str) -> int:
            return len(servers.post(f"{llama_url}/tokenize", {"content": text})["tokens"])

        passed = True
        for provider, url in (("llamacpp", llama_url), ("ollama", ollama_url)):
            passed &= report(provider, check(provider, url, count_tokens))
        return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cache", type=Path, help="where the servers and the model are installed")
    parser.add_argument("--templates", action="store_true", help="check only the chat templates")
    arguments = parser.parse_args()
    cache = arguments.cache.resolve()
    cache.mkdir(parents=True, exist_ok=True)
    servers.install(cache)
    templates.install(cache)
    with servers.ollama(cache, WINDOW) as (ollama_url, gguf):
        with compactd({}) as call:
            passed = report("template", templates.check(cache, gguf, call))
        if not arguments.templates:
            passed &= check_summaries(cache, gguf, ollama_url)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
