#!/usr/bin/env python3
"""Installs this machine's archive, wheel and npm package, each into an empty folder, and runs an example with it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from platforms import PLATFORMS, ROOT, VERSION, Platform


def main() -> None:
    platforms = {platform.rust_target: platform for platform in PLATFORMS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=platforms, help="this machine's platform")
    parser.add_argument("folder", type=Path, help="holds the packages from pack.py")
    arguments = parser.parse_args()
    for check in (check_archive, check_wheel, check_npm_package):
        with tempfile.TemporaryDirectory() as scratch:
            check(platforms[arguments.target], arguments.folder.resolve(), Path(scratch))
        print(f"{check.__name__}: passed")


def check_archive(platform: Platform, packages: Path, scratch: Path) -> None:
    [archive] = packages.glob(f"{platform.archive_stem}.*")
    shutil.unpack_archive(archive, scratch)
    binary = scratch / platform.archive_stem / platform.binary_name
    expect(f"^compactd {re.escape(VERSION)}$", [binary, "--version"], scratch)
    expect("[Cc]ompaction", [binary, "replay", ROOT / "samples/double-charge.jsonl", "--window", "16000"], scratch)


def check_wheel(platform: Platform, packages: Path, scratch: Path) -> None:
    venv.create(scratch, with_pip=True)
    python = scratch / ("Scripts/python.exe" if platform.is_windows else "bin/python")
    # pip chooses among all the wheels, which also tests their tags.
    install = ["-m", "pip", "install", "--quiet", "--no-index", "--find-links", str(packages), "compactd"]
    subprocess.run([python, *install], check=True)
    expect("Compactions: [1-9]", [python, ROOT / "clients/python/examples/chat.py"], scratch)


def check_npm_package(platform: Platform, packages: Path, scratch: Path) -> None:
    tarballs = [packages / f"compactd-{VERSION}.tgz", packages / f"compactd-{platform.npm_name}-{VERSION}.tgz"]
    (scratch / "package.json").write_text("{}", encoding="utf-8")
    subprocess.run([program("npm"), "install", "--offline", "--ignore-scripts", *tarballs], cwd=scratch, check=True)
    expect("Auto-compaction complete", [program("node"), "node_modules/compactd/examples/agent.js"], scratch)


def program(name: str) -> str:
    """Finds a program's full path. On Windows `npm` is a script, which cannot be started by its bare name."""
    return shutil.which(name) or sys.exit(f"{name} is not on PATH.")


def expect(pattern: str, command: list[str | Path], folder: Path) -> None:
    # Without PATH and COMPACTD, a client can find only the binary that its own package brought.
    environment = {**os.environ, "PATH": "", "COMPACTD": "", "PYTHONUTF8": "1"}
    result = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, encoding="utf-8", check=True)
    if not re.search(pattern, result.stdout):
        sys.exit(f"{command} did not print {pattern!r}, but:\n{result.stdout}")


if __name__ == "__main__":
    main()
