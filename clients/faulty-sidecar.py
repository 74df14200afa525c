#!/usr/bin/env python3
"""Stands between a client under test and the real binary, `COMPACTD`, and injects the fault that `FAULT` names.

`version`      answers `initialize` with protocol version 99
`crash:METHOD` dies whenever METHOD is called
`lose:METHOD`  dies once, after the binary has carried out METHOD and before its answer is passed on

Each method called is added as a line to the file `FAULT_LOG`. It takes one call at a time, in either framing.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def main() -> None:
    fault, _, victim = os.environ["FAULT"].partition(":")
    log = Path(os.environ["FAULT_LOG"])
    real = subprocess.Popen([os.environ["COMPACTD"], *sys.argv[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert real.stdin and real.stdout
    try:
        while line := sys.stdin.buffer.readline():
            has_header = line.startswith(b"Content-Length:")
            if has_header:
                sys.stdin.buffer.readline()
                line = sys.stdin.buffer.read(int(line.partition(b":")[2])) + b"\n"
            request = json.loads(line)
            method = request["method"]
            with log.open("a") as file:
                print(method, file=file)
            if method == "exit":
                return
            if (fault, victim) == ("crash", method):
                sys.exit("the sidecar's last words")
            real.stdin.write(line)
            real.stdin.flush()
            if "id" not in request:
                continue
            while "id" not in json.loads(answer := real.stdout.readline()):
                pass
            if (fault, victim) == ("lose", method) and log.read_text().split().count(method) == 1:
                sys.exit("the sidecar's last words")
            if fault == "version":
                answer = answer.replace(b'"protocolVersion":1', b'"protocolVersion":99')
            sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n" % len(answer) * has_header + answer)
            sys.stdout.buffer.flush()
    finally:
        real.kill()
        real.wait()


if __name__ == "__main__":
    main()
