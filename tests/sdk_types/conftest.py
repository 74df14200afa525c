import os

import compactd
import pytest


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    config = tmp_path_factory.mktemp("compactd") / "config.json"
    config.write_text("{}", encoding="utf-8")
    with compactd.spawn(binary=os.environ["COMPACTD"], config=config, env={"COMPACTD_DB": ":memory:"}) as server:
        yield server
