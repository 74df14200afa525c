"""The blocking runtime. Its coroutines never suspend, so `run` finishes one without an event loop."""

import subprocess
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from contextvars import ContextVar, Token
from typing import IO, Any, Self, TypeVar, cast

from ._connection import STOP_SECONDS, Connection, Job, release_pipe
from .errors import Cancelled

T = TypeVar("T")

#: After this long without a call, a background thread listens for the server's own requests.
IDLE_SECONDS = 0.01

_scope: ContextVar["Cancellation | None"] = ContextVar("compactd_cancellation", default=None)


def run(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as finished:
        return cast("T", finished.value)
    raise AssertionError("the blocking runtime never suspends")


def _start_thread(target: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=target, name="compactd", daemon=True)
    thread.start()
    return thread


class Cancellation:
    """Inside `with cancellation:`, calls raise `Cancelled` once any thread calls `cancel`, or at the timeout."""

    def __init__(self, timeout: float | None = None) -> None:
        self._cancelled = threading.Event()
        self._timer = None if timeout is None else threading.Timer(timeout, self.cancel)
        self._hooks: set[Callable[[], None]] = set()
        self._token: Token[Cancellation | None] | None = None

    def cancel(self) -> None:
        self._cancelled.set()
        for hook in self._hooks.copy():
            hook()

    def __enter__(self) -> Self:
        if self._token:
            raise RuntimeError("A Cancellation serves one `with` block")
        outer = _scope.get()
        self._token = _scope.set(self)
        if outer:
            outer._hooks.add(self.cancel)
            if outer._cancelled.is_set():
                self.cancel()
        if self._timer:
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        if self._token:
            _scope.reset(self._token)
        if outer := _scope.get():
            outer._hooks.discard(self.cancel)

    @contextmanager
    def _calling(self, hook: Callable[[], None]) -> Iterator[None]:
        self._hooks.add(hook)
        try:
            if self._cancelled.is_set():
                raise Cancelled("The call was cancelled")
            yield
        finally:
            self._hooks.discard(hook)


class ThreadConnection(Connection):
    """One thread reads at a time, and a caller reads its own reply if it can: a hand-over costs as much as a call."""

    async def start(self, command: list[str], env: dict[str, str]) -> None:
        pipe = subprocess.PIPE
        # In a session of its own, the sidecar is spared the Ctrl-C that is meant for the host.
        self._process = subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True
        )
        self.pid = self._process.pid
        self._stdin, self._stdout = cast("IO[bytes]", self._process.stdin), cast("IO[bytes]", self._process.stdout)
        self._write_lock = threading.Lock()
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._is_reading = False
        self._waiting = 0
        self._last_id = 0
        self._responses: dict[int, dict[str, Any] | None] = {}
        self._stderr_thread = _start_thread(self._drain_stderr)
        _start_thread(self._listen_while_idle)

    async def stop(self) -> None:
        deadline = threading.Timer(STOP_SECONDS, self.kill)
        deadline.start()
        try:
            with self._write_lock:
                self._stdin.close()
            self._wait_until(lambda: False)
        finally:
            deadline.cancel()

    def kill(self) -> None:
        self._process.kill()

    def abandon(self) -> None:
        super().abandon()
        for pipe in (self._stdin, self._stdout, self._process.stderr):
            release_pipe(pipe)

    def _write(self, line: bytes) -> bool:
        with self._write_lock:
            try:
                written = self._stdin.write(line)
                while written < len(line):
                    written += self._stdin.write(memoryview(line)[written:])
            except (OSError, ValueError):
                return False
            except BaseException:
                self.kill()  # Half a line would spoil the next request.
                raise
        return True

    async def _exchange(self, call_id: int, line: bytes) -> dict[str, Any] | None:
        self._responses[call_id], self._last_id = None, call_id
        try:
            scope = _scope.get()
            if scope is None:
                return self._round_trip(call_id, line)
            # The server answers a cancelled request at once, which wakes this thread even while it reads.
            with scope._calling(lambda: self._notify("$/cancelRequest", {"id": call_id})):
                response = self._round_trip(call_id, line, scope)
            if response and response.get("error", {}).get("code") == -32800:
                raise Cancelled("The call was cancelled")
            return response
        finally:
            with self._lock:
                del self._responses[call_id]

    def _round_trip(self, call_id: int, line: bytes, scope: Cancellation | None = None) -> dict[str, Any] | None:
        if not self._write(line):
            self._wait_until(lambda: False)
            raise self._death(was_sent=False)
        if scope and scope._cancelled.is_set():
            self._notify("$/cancelRequest", {"id": call_id})  # The first one may have overtaken the request.
        self._wait_until(lambda: self._responses[call_id] is not None)
        return self._responses[call_id]

    def _deliver(self, response: dict[str, Any]) -> None:
        with self._lock:
            if response["id"] in self._responses:
                self._responses[response["id"]] = response
            if self._waiting:
                self._changed.notify_all()

    def _start_job(self, job: Job, work: Coroutine[Any, Any, None]) -> None:
        _start_thread(lambda: run(work))

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        """Returns when `is_done` or when the process has ended, and reads for everyone if nobody else does."""
        with self._lock:
            while self._is_reading:
                if is_done():
                    return
                self._waiting += 1
                try:
                    self._changed.wait()
                finally:
                    self._waiting -= 1
            self._is_reading = True
        try:
            while self.is_alive and not is_done():
                if chunk := self._stdout.read(1 << 16):
                    self._read_stdout(chunk)
                else:
                    self._reap()
        finally:
            with self._lock:
                self._is_reading = False
                if self._waiting:
                    self._changed.notify_all()

    def _listen_while_idle(self) -> None:
        while self.is_alive:
            last_id = self._last_id
            time.sleep(IDLE_SECONDS)
            if last_id == self._last_id:
                self._wait_until(lambda: last_id != self._last_id)  # noqa: B023

    def _drain_stderr(self) -> None:
        with cast("IO[bytes]", self._process.stderr) as stderr:
            while chunk := stderr.read(1 << 16):
                self._read_stderr(chunk)

    def _reap(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        self.kill()
        self._stderr_thread.join(STOP_SECONDS)
        self._stdout.close()
        with self._write_lock:
            self._stdin.close()
        self._ended(self._process.wait())


class _Lock:
    def __init__(self) -> None:
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        self._lock.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()


class Threads:
    connection: type[Connection] = ThreadConnection

    def __init__(self) -> None:
        self.lock: AbstractAsyncContextManager[object] = _Lock()
        self._listeners = ThreadPoolExecutor(1, "compactd")
        #: Makes calls for event loops, with threads started on demand. A loop's own pool is too small: calls that wait
        #: for summaries would fill it, and the summaries need it to look up the provider's address.
        self.callers = ThreadPoolExecutor(1000, "compactd")

    async def sleep(self, seconds: float) -> None:
        if (_scope.get() or Cancellation())._cancelled.wait(seconds):
            raise Cancelled("The call was cancelled")

    def call_later(self, seconds: float, action: Callable[[], None]) -> Callable[[], None]:
        timer = threading.Timer(seconds, action)
        timer.start()
        return timer.cancel

    def call_soon(self, action: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The interpreter is shutting down.
            self._listeners.submit(action)

    async def shield(self, work: Coroutine[Any, Any, T]) -> T:
        token = _scope.set(None)
        try:
            return await work
        finally:
            _scope.reset(token)
