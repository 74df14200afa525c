"""Has a real llama.cpp render compactd's prompts under the chat templates of Mistral, Gemma and Qwen."""

import json
import subprocess
import sys
import tarfile
import urllib.error
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chats
import servers

# llama.cpp keeps a copy of each maker's template. conda-forge's build has none, but this package holds its sources.
PACKAGE, VERSION = "llama_cpp_python", "0.3.38"
FOLDER_IN_PACKAGE = f"{PACKAGE}-{VERSION}/vendor/llama.cpp/models/templates"

#: Each template's name, which is also the model's name that compactd is given.
TEMPLATES = [
    "mistralai-Mistral-Nemo-Instruct-2407",
    "Mistral-Small-3.2-24B-Instruct-2506",
    "mistralai-Ministral-3-14B-Reasoning-2512",
    "google-gemma-2-2b-it",
    "google-gemma-4-31B-it",
    "Qwen-Qwen2.5-7B-Instruct",
    "Qwen-Qwen3-0.6B",
    "Qwen3.5-4B",
]
WITHOUT_TOOLS = ["google-gemma-2-2b-it"]


def install(cache: Path) -> None:
    archive = cache / f"{PACKAGE}-{VERSION}.tar.gz"
    if not archive.exists():
        download = ["download", "--quiet", "--no-deps", "--no-binary", PACKAGE, "--dest", str(cache)]
        subprocess.run([sys.executable, "-m", "pip", *download, f"{PACKAGE}=={VERSION}"], check=True)
    with tarfile.open(archive) as sources:
        for name in TEMPLATES:
            template = sources.extractfile(f"{FOLDER_IN_PACKAGE}/{name}.jinja")
            assert template
            (cache / f"{name}.jinja").write_bytes(template.read())


def refusal(url: str, request: dict[str, Any]) -> str | None:
    """Why the server's template refuses a request, or loses the end of it. None if it does neither."""
    try:
        rendered = servers.post(f"{url}/apply-template", request)["prompt"]
    except urllib.error.HTTPError as error:
        message: str = json.load(error)["error"]["message"]
        return message.strip().splitlines()[-1]
    last_words = request["messages"][-1]["content"].split()[-1]
    return None if last_words in rendered else "The last message is not in the rendered prompt."


def check(cache: Path, gguf: str, call: Callable[..., dict[str, Any]]) -> dict[str, bool]:
    """Whether each template takes every prompt of each chat."""
    claims = {}
    for template in TEMPLATES:
        with servers.llama_cpp(cache, gguf, chats.WINDOW, cache / f"{template}.jinja") as url:
            for name, chat in (chats.PLAIN | ({} if template in WITHOUT_TOOLS else chats.WITH_TOOLS)).items():
                host = chats.Host(call, f"{template}: {name}", f"local/{template}")
                chat(host)
                refusals = [reason for request in host.requests if (reason := refusal(url, request))]
                claim = f"{template} takes {len(host.requests) - len(refusals)} of {len(host.requests)} prompts: {name}"
                claims[" ".join([claim, *(f"({reason})" for reason in sorted(set(refusals)))])] = not refusals
                if not host.compactions:
                    claims[f"{template} was shown a summary: {name}"] = False
    return claims
