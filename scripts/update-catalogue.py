#!/usr/bin/env python3
"""Cuts src/models/catalogue.tsv out of LiteLLM's model list.

    pip download --no-deps litellm==1.80.0
    pip download --no-deps litellm
    scripts/update-catalogue.py OLDER.whl NEWEST.whl

LiteLLM drops retired models, which stored sessions and gateways still name, so an older release supplies those.

A row is `provider/id`, largest prompt, total window, largest output, then the prices of input, cache reads and cache
writes in dollars per million tokens. Rows are sorted by their bytes, since catalogue.rs bisects the text.
"""

import argparse
import json
import re
import zipfile
from pathlib import Path
from typing import Any

MODELS = Path(__file__).resolve().parent.parent / "src" / "models"
LISTING = "litellm/model_prices_and_context_window_backup.json"

# What these serve depends on how the user loaded the model.
LOCAL_SERVERS = {"ollama", "lemonade"}
PROVIDER_NAMES = {"bedrock-converse": "bedrock", "cohere-chat": "cohere"}

# OpenAI's large models cap the prompt below their window, and LiteLLM lists now one number, now the other.
OPENAI_CAPS = [(272_000, 400_000), (922_000, 1_050_000)]
# Some resellers list the million tokens that these have only behind a beta header.
BETA_WINDOW = re.compile(r"claude-(sonnet-4(-5)?|4(-5)?-sonnet)(?!-\d\b)")
# Through version 3, Gemini's output has a budget of its own.
SEPARATE_OUTPUT = re.compile(r"gemini-[123]-")


def spelling(name: str) -> str:
    """The same as `spelling` in name.rs."""
    return re.sub(r"[._@]", "-", name.lower())


def key_of(name: str, entry: dict[str, Any]) -> tuple[str, str]:
    provider = spelling(entry["litellm_provider"])
    provider = "vertex-ai" if provider.startswith("vertex-ai") else PROVIDER_NAMES.get(provider, provider)
    return provider, spelling(name).removeprefix(f"{provider}/")


def windows(model: str, listed: int, output: int) -> tuple[int, int]:
    """The largest prompt, and what prompt and output may take together."""
    if BETA_WINDOW.search(model):
        listed = min(listed, 200_000)
    if SEPARATE_OUTPUT.search(model):
        return listed, listed + output
    if re.search(r"gpt-|chat-latest|daybreak", model):
        return next((caps for caps in OPENAI_CAPS if listed in caps), (listed, listed))
    return listed, listed


def prices(entry: dict[str, Any]) -> list[str]:
    base = entry.get("input_cost_per_token")
    if not base:
        return []
    cached = [entry.get(f"cache_{use}_input_token_cost") or base for use in ("read", "creation")]
    return [f"{price * 1e6:.5g}" for price in (base, *cached)]


def rows_of(listing: dict[str, Any]) -> dict[str, list[str]]:
    rows: dict[str, list[str]] = {}
    for name, entry in listing.items():
        if entry.get("mode") not in ("chat", "responses") or not entry.get("max_input_tokens"):
            continue
        provider, model = key_of(name, entry)
        if provider not in LOCAL_SERVERS:
            output = int(entry.get("max_output_tokens") or 0)
            prompt, total = windows(model, int(entry["max_input_tokens"]), output)
            rows[f"{provider}/{model}"] = [str(prompt), str(total), str(output or ""), *prices(entry)]
    # Some models are listed only with their date.
    for key in sorted(rows, reverse=True):
        rows.setdefault(re.sub(r"-20\d{6}$", "", key), rows[key])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheels", type=Path, nargs="+", help="wheels of the litellm package, the newest last")
    wheels = parser.parse_args().wheels
    rows: dict[str, list[str]] = {}
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            rows |= rows_of(json.loads(archive.read(LISTING)))
    with zipfile.ZipFile(wheels[-1]) as archive:
        licence = archive.read(next(name for name in archive.namelist() if name.endswith("licenses/LICENSE"))).decode()
    lines = ["\t".join([key, *rows[key]]).rstrip() + "\n" for key in sorted(rows, key=str.encode)]
    (MODELS / "catalogue.tsv").write_bytes("".join(lines).encode())
    versions = " and ".join(wheel.name.split("-")[1] for wheel in wheels)
    credit = f"catalogue.tsv is derived from LiteLLM {versions} (https://github.com/BerriAI/litellm).\n"
    (MODELS / "catalogue.LICENSE").write_bytes(f"{credit}\n{licence[licence.index('MIT License') :]}".encode())
    print(f"{len(rows)} models")


if __name__ == "__main__":
    main()
