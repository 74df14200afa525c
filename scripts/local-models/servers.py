"""Installs llama.cpp, Ollama and SmolLM2 under one folder, and runs the two servers on loopback."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MODEL = "smol"
WEIGHTS_URL = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main"
WEIGHTS_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
MODELFILE = '''FROM ./weights
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER num_thread 1
'''

# The servers are on loopback, where a system proxy has no business.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(url: str, body: dict[str, Any]) -> Any:
    with direct.open(urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})) as r:
        return json.load(r)


def install(cache: Path) -> None:
    """Fetches whatever the cache does not hold yet."""
    # A prefix each: both bring a libggml, and Ollama crashes on the other's.
    for package, program in (("llama.cpp", "llama-server"), ("ollama", "ollama")):
        if not (cache / package / "bin" / program).exists():
            command = ["micromamba", "create", "-qy", "-p", str(cache / package), "-c", "conda-forge"]
            subprocess.run([*command, f"{package}=*=cpu*"], check=True)
    (cache / "weights").mkdir(exist_ok=True)
    for name in WEIGHTS_FILES:
        if not (cache / "weights" / name).exists():
            with urllib.request.urlopen(f"{WEIGHTS_URL}/{name}") as source, open(cache / "download", "wb") as target:
                shutil.copyfileobj(source, target)
            (cache / "download").rename(cache / "weights" / name)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(command: list[str], ready_url: str, log: Path, env: dict[str, str] | None = None) -> Iterator[None]:
    """Runs a server for the length of the block, which starts once `ready_url` answers."""
    with log.open("wb") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + 120
            while not answers(ready_url):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{command[0]} did not start; see {log}")
                time.sleep(0.2)
            yield
        finally:
            server.terminate()


def answers(url: str) -> bool:
    try:
        direct.open(url, timeout=2).close()
    except OSError:
        return False
    return True


@contextmanager
def ollama(cache: Path, window: int) -> Iterator[tuple[str, str]]:
    """Yields the URL of an Ollama that has the model loaded, and the GGUF file into which it converted the weights."""
    url, program = f"http://127.0.0.1:{free_port()}", str(cache / "ollama/bin/ollama")
    env = os.environ | {
        "HOME": str(cache),
        "OLLAMA_MODELS": str(cache / "models"),
        "OLLAMA_HOST": url,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_KEEP_ALIVE": "1h",
    }
    with running([program, "serve"], url, cache / "ollama.log", env):
        (cache / "Modelfile").write_text(MODELFILE, encoding="utf-8")
        subprocess.run([program, "create", MODEL, "-q", "q8_0"], cwd=cache, env=env, check=True, capture_output=True)
        modelfile = post(f"{url}/api/show", {"model": MODEL})["modelfile"]
        gguf = next(line.removeprefix("FROM ") for line in modelfile.splitlines() if line.startswith("FROM "))
        post(f"{url}/api/generate", {"model": MODEL, "options": {"num_ctx": window}})
        yield url, gguf


@contextmanager
def llama_cpp(cache: Path, gguf: str, window: int, template: Path | None = None) -> Iterator[str]:
    """Yields the URL of a llama.cpp server with one slot and one thread. `template` replaces the model's own."""
    port = free_port()
    command = [str(cache / "llama.cpp/bin/llama-server"), "-m", gguf, "--alias", MODEL, "-c", str(window)]
    command += ["--host", "127.0.0.1", "--port", str(port), "-np", "1", "-t", "1", "-tb", "1"]
    # Without a penalty, which Ollama has by default, so small a model repeats itself until it is cut off.
    command += ["--repeat-penalty", "1.2", "--repeat-last-n", "256"]
    if template:
        command += ["--jinja", "--chat-template-file", str(template)]
    with running(command, f"http://127.0.0.1:{port}/health", cache / "llama-cpp.log"):
        yield f"http://127.0.0.1:{port}"
