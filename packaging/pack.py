#!/usr/bin/env python3
"""Adds archives, npm packages and checksums to a folder of wheels. Each package gets the binary from its wheel."""

import argparse
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from platforms import PLATFORMS, ROOT, VERSION, Platform

NODE_CLIENT = ROOT / "clients/node"
DOCUMENTS = ["README.md", "CHANGELOG.md", "LICENSE", "src/models/catalogue.LICENSE"]
CHECKSUMS = "SHA256SUMS"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the wheels from build-wheel")
    folder: Path = parser.parse_args().folder.resolve()

    node_version = json.loads((NODE_CLIENT / "package.json").read_text(encoding="utf-8"))["version"]
    if node_version != VERSION:
        sys.exit(f"Cargo.toml has version {VERSION}, but the Node client has {node_version}.")
    wheels = find_wheels(folder)
    with tempfile.TemporaryDirectory() as scratch:
        binaries = {}
        for platform, wheel in wheels.items():
            contents = Path(scratch, platform.archive_stem)
            binaries[platform] = extract_binary(wheel, contents / platform.binary_name)
            make_archive(platform, contents, folder)
        make_npm_packages(binaries, folder)
    write_checksums(folder)


def find_wheels(folder: Path) -> dict[Platform, Path]:
    wheels = {
        platform: wheel
        for platform in PLATFORMS
        for wheel in folder.glob(f"compactd-{VERSION}-*-{platform.wheel_tag}.whl")
    }
    if not wheels:
        sys.exit(f"{folder} has no wheel of version {VERSION} for a platform in packaging/platforms.py.")
    # Everything in the folder gets published, so a stray wheel must not pass unseen.
    if strays := set(folder.glob("*.whl")) - set(wheels.values()):
        sys.exit(f"{strays.pop()} is of another version or platform, or is a second wheel for its platform.")
    return wheels


def extract_binary(wheel: Path, binary: Path) -> Path:
    binary.parent.mkdir()
    with zipfile.ZipFile(wheel) as files:
        binary.write_bytes(files.read(f"compactd-{VERSION}.data/scripts/{binary.name}"))
    binary.chmod(0o755)
    return binary


def make_archive(platform: Platform, contents: Path, folder: Path) -> None:
    for document in DOCUMENTS:
        shutil.copy(ROOT / document, contents)
    kind = "zip" if platform.is_windows else "gztar"
    shutil.make_archive(str(folder / contents.name), kind, contents.parent, contents.name, owner="root", group="root")


def make_npm_packages(binaries: dict[Platform, Path], folder: Path) -> None:
    subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=NODE_CLIENT, check=True)
    targets = [f"{platform.npm_name}={binary}" for platform, binary in binaries.items()]
    subprocess.run(["node", "scripts/pack.js", folder, *targets], cwd=NODE_CLIENT, check=True)


def write_checksums(folder: Path) -> None:
    packages = sorted(path for path in folder.iterdir() if path.name != CHECKSUMS)
    lines = [f"{hashlib.sha256(package.read_bytes()).hexdigest()}  {package.name}\n" for package in packages]
    (folder / CHECKSUMS).write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
