"""One GGUF file, loaded into llama.cpp inside this process."""

import os
import secrets
import socket
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from ace.errors import ModelSetupError

CONTEXT_WINDOW = 8192
_SLOTS = 4  # prompts kept ready at once: one for each role, and one to spare
_LONGEST_SOCKET_PATH = 100

Json = dict[str, Any]


@dataclass
class Reply:
    text: str = ""
    finish_reason: str | None = None
    usage: Json = field(default_factory=dict)
    error: Json | None = None


class Engine:
    """For one thread at a time."""

    def __init__(self, path: Path) -> None:
        xllamacpp = _import_library()
        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.verbosity = -1
        params.warmup = False
        params.n_parallel = _SLOTS
        params.kv_unified = True
        params.kv_unified_per_slot = CONTEXT_WINDOW
        params.n_ctx = 2 * CONTEXT_WINDOW
        # The host's prompt cache skips a prompt that shares under a quarter of its tokens, as a long trace does.
        params.cache_ram_mib = 0
        params.cache_idle_slots = False
        devices = {device["type"] for device in xllamacpp.get_device_info()}
        if not devices & {xllamacpp.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_GPU}:
            params.fit_params = False  # only shares layers out among GPUs
            params.n_batch = params.n_ubatch = 64  # a request can stop only between batches
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _usable_cores()
        params.ui = False
        params.endpoint_slots = False
        params.n_threads_http = 1
        params.api_keys = [secrets.token_urlsafe(32)]
        # The library always listens, though requests here are direct calls. Its socket goes in a private folder
        # that is then removed, which leaves no address to connect to.
        with tempfile.TemporaryDirectory(prefix="ace-") as private:
            address = Path(private, "llama.sock")
            usable = hasattr(socket, "AF_UNIX") and len(bytes(address)) <= _LONGEST_SOCKET_PATH
            params.hostnames = [str(address) if usable else "127.0.0.1"]
            try:
                _read_ahead(path)
                self._server = xllamacpp.Server(params)
            except (OSError, RuntimeError) as error:
                raise ModelSetupError(
                    f"llama.cpp could not load {path}. Check that it is a complete GGUF chat model and that it fits "
                    "in memory. If ACE downloaded it, delete it to have it fetched again."
                ) from error
        # One token warms the model up and proves that the library's loop runs: closing it any sooner would hang.
        self._server.handle_completions({"prompt": "a", "max_tokens": 1}, lambda result: None)
        self._openings = dict.fromkeys(range(_SLOTS), "")  # each slot's first message, least recently used first

    def chat(self, request: Json, stopped: Callable[[], bool]) -> Reply:
        """Answer an OpenAI-style chat request, giving up as soon as `stopped()` is true."""
        reply = Reply()

        def receive(chunk: Json) -> bool:
            if "choices" not in chunk:
                reply.error = chunk.get("error", chunk)
                return True
            for choice in chunk["choices"]:
                reply.text += choice["delta"].get("content") or ""
                reply.finish_reason = choice["finish_reason"]
            reply.usage = chunk.get("usage") or reply.usage
            return stopped()

        streaming = {"stream": True, "stream_options": {"include_usage": True}, "return_progress": True}
        slot = self._slot_for(request["messages"][0]["content"])
        try:
            self._server.handle_chat_completions({**request, **streaming, "id_slot": slot}, receive)
        except (RuntimeError, ValueError) as error:  # the template or the schema was refused
            reply.error = {"code": 400, "message": str(error)}
        return reply

    def close(self) -> None:
        del self._server

    def _slot_for(self, opening: str) -> int:
        """The slot whose last prompt began most like this one, or else the one unused for longest."""

        def likeness(slot: int) -> int:
            previous = self._openings[slot]
            shared = len(os.path.commonprefix([previous, opening]))  # noqa: RUF071  (text, not paths)
            return shared if 2 * shared >= len(previous) else 0

        slot = max(self._openings, key=likeness)
        del self._openings[slot]
        self._openings[slot] = opening
        return slot


def _import_library() -> ModuleType:
    """OpenMP reads its settings as it loads. By default idle threads spin, which starves the rest on busy cores."""
    chosen = "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ
    if not chosen:
        os.environ["GOMP_SPINCOUNT"] = "1000"
    try:
        return import_module("xllamacpp")
    finally:
        if not chosen:
            del os.environ["GOMP_SPINCOUNT"]


def _read_ahead(path: Path) -> None:
    """The library holds the GIL while it loads, so wait for the disk here, where other threads can run."""
    with path.open("rb") as file:
        while file.read(1 << 22):
            pass


def _usable_cores() -> int:
    """Physical cores, as far as this process may use them: more threads than that slow llama.cpp down."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return allowed if allowed <= 4 else min(allowed, max(4, (os.cpu_count() or allowed) // 2))
