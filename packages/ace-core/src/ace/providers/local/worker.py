"""The one thread that fetches, loads and runs local models, a request at a time."""

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue

from ace.errors import ModelSetupError
from ace.providers.local.engine import Engine, Json, Reply
from ace.providers.local.source import Source


class Worker:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Source, Json | None, Future[Reply]]] = SimpleQueue()
        self._files: dict[Source, Path] = {}
        self._engines: dict[Path, Engine] = {}
        self._in_llama = threading.Lock()
        self._closing = False
        threading.Thread(target=self._serve, name="ace-local-model", daemon=True).start()
        atexit.register(_AfterExitHandlers(self._close))

    def submit(self, source: Source, request: Json | None = None) -> Future[Reply]:
        """Load the model, and answer the request if there is one. Cancelling the future stops the answer."""
        future: Future[Reply] = Future()
        self._jobs.put((source, request, future))
        return future

    def _serve(self) -> None:
        while True:
            source, request, future = self._jobs.get()
            if not future.cancelled():
                self._settle(source, request, future)

    def _settle(self, source: Source, request: Json | None, future: Future[Reply]) -> None:
        # The future stays pending while the work runs, since a running one cannot be cancelled.
        try:
            reply = self._answer(source, request, lambda: self._closing or future.cancelled())
        except Exception as error:  # noqa: BLE001  (raised again in the caller)
            if future.set_running_or_notify_cancel():
                future.set_exception(error)
        else:
            if future.set_running_or_notify_cancel():
                future.set_result(reply)

    def _answer(self, source: Source, request: Json | None, stopped: Callable[[], bool]) -> Reply:
        if source not in self._files:
            self._files[source] = _locate(source)
        path = self._files[source]
        with self._in_llama:
            if self._closing:
                raise ModelSetupError("The local model has shut down, because the program is exiting.")
            if path not in self._engines:
                try:
                    self._engines[path] = Engine(path)
                except ModelSetupError:
                    del self._files[source]  # so that a deleted file is fetched again
                    raise
            return self._engines[path].chat(request, stopped) if request and not stopped() else Reply()

    def _close(self) -> None:
        """Leave llama.cpp before the interpreter goes: a thread still inside it would crash the exit."""
        self._closing = True
        with self._in_llama:
            if _llama_inherited:
                _never_free(self)
                return
            for engine in self._engines.values():
                engine.close()


def _locate(source: Source) -> Path:
    if isinstance(source, Path):
        return source
    from ace.providers.local.cache import cached_file

    return cached_file(source).resolve()


class _AfterExitHandlers:
    """Acts when `atexit` lets go of it, which is after every handler has run: one of them may still be learning."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self._pid = os.getpid()

    def __call__(self) -> None:
        pass

    def __del__(self) -> None:
        if os.getpid() == self._pid:
            self._action()


_lock = threading.Lock()
_worker: Worker | None = None
_llama_inherited = False


def worker() -> Worker:
    global _worker
    with _lock:
        _worker = _worker or Worker()
        return _worker


def _forget_after_fork() -> None:
    """llama.cpp's destructors wait for the parent's threads, which a child does not have, so it must run none."""
    global _lock, _worker, _llama_inherited
    _never_free(_worker)
    _lock, _worker, _llama_inherited = threading.Lock(), None, "xllamacpp" in sys.modules
    if _llama_inherited and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)  # once Python has finished, leave with its status and skip the static ones


def _never_free(value: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
