import os
import re
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def test_the_example_runs():
    env = {**os.environ, "PYTHONPATH": str(PACKAGE / "src")}
    output = subprocess.check_output([sys.executable, PACKAGE / "examples" / "chat.py"], env=env, text=True)
    assert re.search("Compactions: [1-9]", output)
