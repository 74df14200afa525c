"""compactd beside its peers, each driven from its own language, on the same messages.

A driver is run as `DRIVER SIDE PHASE FOLDER STEPS`. The phase `seed` stores the steps. The phase `time` resumes from
them, times a turn for each of the steps that it is given, and prints its figures as JSON.
"""

import json
import os
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

from host import ROOT, Bench, Json, milliseconds, percentile, table

DRIVERS = ROOT / "benches/peers"
INSTALLED = ROOT / "target/bench-peers"
ROUNDS = 3
TIMED_TURNS = 200
SIDES = {
    "node": {"process": "compactd, `process`", "power": "compactd, `power`", "pi": "pi", "openclaw": "OpenClaw"},
    "python": {
        "process": "compactd, `process`",
        "power": "compactd, `power`",
        "langgraph": "LangGraph",
        "agents": "Agents SDK",
    },
}


def install() -> dict[str, list[str]]:
    """Returns each language's driver."""
    INSTALLED.mkdir(parents=True, exist_ok=True)
    for name in ("package.json", "driver.mjs"):
        shutil.copy(DRIVERS / name, INSTALLED)
    python = str(INSTALLED / "venv/bin/python")
    for step in (
        ["npm", "install", "--no-audit", "--no-fund"],
        [sys.executable, "-m", "venv", "venv"],
        [python, "-m", "pip", "install", "--quiet", "-r", str(DRIVERS / "requirements.txt")],
    ):
        subprocess.run(step, check=True, stdout=sys.stderr, cwd=INSTALLED)
    return {"node": ["node", str(INSTALLED / "driver.mjs")], "python": [python, str(DRIVERS / "driver.py")]}


def run(bench: Bench) -> None:
    drivers = install()
    for size in bench.sizes(1000, 10_000):
        history, stored = [], 0
        while stored < size:
            history.append(next(bench.steps))
            stored += len(history[-1])
        (bench.folder / "seed.json").write_text(json.dumps(history))
        (bench.folder / "time.json").write_text(json.dumps(list(islice(bench.steps, TIMED_TURNS))))
        rows = []
        for language, sides in SIDES.items():
            runs = measure(bench.folder, drivers[language], list(sides))
            turn = {side: percentile([time for run in runs[side] for time in run["turns"]], 50) for side in sides}
            for side, name in sides.items():
                slowest = percentile([time for run in runs[side] for time in run["turns"]], 99)
                resume, megabytes = (
                    percentile([run[figure] for run in runs[side]], 50) for figure in ("resume", "megabytes")
                )
                leads = (
                    ""
                    if side in ("process", "power")
                    else f"{turn[side] / turn['process']:.1f}× / {turn[side] / turn['power']:.1f}×"
                )
                times = f"{milliseconds(turn[side])} / {milliseconds(slowest)}"
                rows.append([f"{name} ({language})", times, leads, milliseconds(resume), f"{megabytes:.0f}"])
        header = ["", "Turn p50 / p99, ms", "Our lead, `process` / `power`", "Start and resume, ms", "Peak MB"]
        table(f"Beside the peers, with {size:,} stored messages", header, rows)


def measure(scratch: Path, driver: list[str], sides: list[str]) -> dict[str, list[Json]]:
    folder = scratch / "side"

    def drive(side: str, phase: str) -> bytes:
        # No peer gets the user's home, settings or keys.
        environment = {"PATH": os.environ["PATH"], "COMPACTD": os.environ["COMPACTD"], "HOME": str(folder)}
        return subprocess.check_output([*driver, side, phase, folder, scratch / f"{phase}.json"], env=environment)

    for side in sides:
        folder.mkdir()
        drive(side, "seed")
        folder.rename(scratch / side)
    runs: dict[str, list[Json]] = {side: [] for side in sides}
    for side in sides * ROUNDS:
        shutil.copytree(scratch / side, folder)
        # Otherwise the first sync to disk would pay for the copy.
        os.sync()
        runs[side].append(json.loads(drive(side, "time").splitlines()[-1]))
        shutil.rmtree(folder)
    for side in sides:
        shutil.rmtree(scratch / side)
    return runs
