"""Finds the binary, and builds its command line."""

import os
import shutil
import sysconfig
from collections.abc import Callable, Mapping
from typing import TypedDict

from . import types
from .errors import BinaryNotFound

Listener = Callable[[types.SessionEvent], object]


class SpawnOptions(TypedDict, total=False):
    #: The binary. By default `COMPACTD`, then the one that this package installed, then `compactd` on `PATH`.
    binary: str | os.PathLike[str]
    #: The store. By default one in the platform's data folder. With `:memory:`, nothing is written to disk.
    db: str | os.PathLike[str]
    #: A JSON5 config file.
    config: str | os.PathLike[str]
    #: Added to the sidecar's environment.
    env: Mapping[str, str]


def command(options: SpawnOptions) -> list[str]:
    """Paths are made absolute, so that a respawn finds the same store after the host has changed its folder."""
    paths = {"--db": options.get("db"), "--config": options.get("config")}
    flags = [f"{flag}={path if path == ':memory:' else os.path.abspath(path)}" for flag, path in paths.items() if path]
    return [os.path.abspath(_find_binary(options.get("binary"))), "serve", *flags]


def _find_binary(given: str | os.PathLike[str] | None) -> str:
    for source, name in (("the option `binary`", given), ("COMPACTD", os.environ.get("COMPACTD"))):
        if name:
            if found := shutil.which(os.fspath(name)):
                return found
            raise BinaryNotFound(f"{source} names {name}, which is not a program that can be run")
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if found := shutil.which("compactd", path=folders):
        return found
    raise BinaryNotFound(f"compactd was not found: neither `binary` nor COMPACTD is set, and it is not in {folders}")
