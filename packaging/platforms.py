"""The platforms that a release covers, and what each packaging system calls them."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION: str = tomllib.loads((ROOT / "Cargo.toml").read_text(encoding="utf-8"))["package"]["version"]


@dataclass(frozen=True)
class Platform:
    rust_target: str
    npm_name: str
    #: A glob for the end of the wheel's name.
    wheel_tag: str

    @property
    def is_windows(self) -> bool:
        return "windows" in self.rust_target

    @property
    def binary_name(self) -> str:
        return "compactd.exe" if self.is_windows else "compactd"

    @property
    def archive_stem(self) -> str:
        """The archive's name without its extension, which is also the name of the one folder inside."""
        return f"compactd-{VERSION}-{self.rust_target}"


PLATFORMS = [
    Platform("x86_64-unknown-linux-gnu", "linux-x64", "manylinux*_x86_64"),
    Platform("aarch64-unknown-linux-gnu", "linux-arm64", "manylinux*_aarch64"),
    Platform("x86_64-apple-darwin", "darwin-x64", "macosx*_x86_64"),
    Platform("aarch64-apple-darwin", "darwin-arm64", "macosx*_arm64"),
    Platform("x86_64-pc-windows-msvc", "win32-x64", "win_amd64"),
]
