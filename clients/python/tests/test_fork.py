"""A server that was started before a fork, as under `gunicorn --preload` or `multiprocessing`."""

import asyncio
import multiprocessing

import pytest
from conftest import SMALL, user

import compactd

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
forking = multiprocessing.get_context("fork")


def in_child(work):
    child = forking.Process(target=work, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_a_child_has_its_own_sidecar_and_loses_no_message(paths):
    with compactd.spawn(**paths) as server:
        session, parents_sidecar = server.open(**SMALL), server.pid

        def work():
            session.append([user("child")])
            assert server.pid not in (None, parents_sidecar)
            server.close()

        in_child(work)
        session.append([user("parent")])
        assert session.assemble().messages == [user("child"), user("parent")]
        assert server.pid == parents_sidecar


def test_an_asyncio_server_serves_a_childs_own_loop(paths):
    with asyncio.Runner() as runner:
        server = runner.run(compactd.spawn_async(**paths))
        session, parents_sidecar = runner.run(server.open(**SMALL)), server.pid

        async def work():
            async with server:
                await session.append([user("child")])

        in_child(lambda: asyncio.run(work()))
        assert runner.run(session.assemble()).messages == [user("child")]
        assert server.pid == parents_sidecar
        runner.run(server.close())


def test_a_living_child_does_not_keep_the_parents_sidecar_from_ending(paths):
    server, has_started, may_end = compactd.spawn(**paths), forking.Event(), forking.Event()
    child = forking.Process(target=lambda: (has_started.set(), may_end.wait(30)))
    child.start()
    has_started.wait(30)
    connection = server._inner._connection
    server.close()
    may_end.set()
    child.join()
    assert connection._exit_code == 0
