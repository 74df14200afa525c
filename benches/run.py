#!/usr/bin/env python3
"""Times compactd through its pipes, its CLI and its clients, and beside its peers. Prints Markdown tables."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import cliffs
import features
import hook
import methods
import peers
import scale
import wrappers
from host import ROOT, Bench
from workload import Generated, Recorded

SECTIONS = {
    "peers": peers.run,
    "methods": methods.run,
    "scale": scale.run,
    "cliffs": cliffs.run,
    "neighbours": cliffs.neighbours,
    "ahead": features.ahead,
    "search": features.search,
    "recall": features.recall,
    "digest": features.digest,
    "indexing": features.indexing,
    "import": features.large_import,
    "hook": hook.run,
    "clients": features.clients,
    "wrappers": wrappers.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--transcript", type=Path, help="take the messages from any file that `compactd import` reads")
    parser.add_argument("--largest", type=int, default=1_000_000, help="the most stored messages (%(default)s)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no such section: {', '.join(unknown)}")
    if "COMPACTD" not in os.environ:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
        os.environ["COMPACTD"] = str(ROOT / "target/release/compactd")
    os.environ["COMPACTD"] = os.path.abspath(os.environ["COMPACTD"])
    # The system's temporary folder is often in memory, where syncing to disk costs nothing.
    (ROOT / "target").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "target", prefix="bench-") as folder:
        workload = Recorded(arguments.transcript, Path(folder)) if arguments.transcript else Generated()
        bench = Bench(Path(folder), workload.steps(), arguments.largest)
        for name in arguments.sections or SECTIONS:
            SECTIONS[name](bench)


if __name__ == "__main__":
    main()
