import os
import signal
import sysconfig

import pytest
from conftest import SMALL, chat, user

import compactd


def test_a_missing_binary_says_where_it_looked(spawn, monkeypatch, tmp_path):
    with pytest.raises(compactd.BinaryNotFound, match="option `binary` names .*nothing"):
        spawn(binary=tmp_path / "nothing")
    monkeypatch.delenv("COMPACTD")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: "scripts")
    with pytest.raises(compactd.BinaryNotFound, match=f"COMPACTD.*scripts.*{tmp_path.name}"):
        spawn()


def test_another_protocol_is_refused(faulty):
    with pytest.raises(compactd.ProtocolMismatch, match="99"):
        faulty("version")


def test_a_bad_config_is_explained(spawn, paths):
    paths["config"].write_text("{oops")
    with pytest.raises(compactd.SidecarDied, match="config.json5"):
        spawn()


def test_an_append_whose_answer_was_lost_is_stored_once(faulty):
    server, calls = faulty("lose:session.append")
    session = server.open(**SMALL)
    assert session.append([user("a")]) == {"firstSeq": 1, "lastSeq": 1, "duplicate": True}
    assert calls() == ["initialize", "session.open", "session.append", "initialize", "session.append"]


def test_an_unsafe_call_is_not_repeated(faulty):
    server, calls = faulty("lose:session.reset")
    with pytest.raises(compactd.SidecarDied):
        server.open(**SMALL).reset()
    assert len(server.list_sessions()["sessions"]) == 2


def test_a_crash_loop_ends_with_the_sidecars_words(faulty):
    server, calls = faulty("crash:context.assemble")
    session = server.open(**SMALL)
    with pytest.raises(compactd.SidecarDied, match="last words"):
        session.assemble()
    assert calls().count("context.assemble") == 3
    assert session.status()["messages"] == 0


@pytest.mark.parametrize("is_stuck", [False, True])
def test_closing_leaves_no_child(spawn, is_stuck):
    server = spawn()
    session, pid = server.open(**SMALL), server.pid
    if is_stuck:
        os.kill(pid, signal.SIGSTOP)
    server.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    with pytest.raises(compactd.Closed):
        session.append(chat(1))


def test_a_store_in_memory_leaves_no_file(paths, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with compactd.spawn(db=":memory:", config=paths["config"]) as server:
        server.open(**SMALL).append([user("a")])
    assert list(tmp_path.iterdir()) == [paths["config"]]
