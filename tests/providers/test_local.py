"""The local model, from a hub on loopback to llama.cpp, on a tiny checkpoint of random weights."""

import asyncio
import hashlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from typing import Literal

import gguf
import ml_dtypes
import numpy as np
import pytest
from pydantic import BaseModel, Field
from pydantic_ai import Agent
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelHTTPError, UserError
from pydantic_ai.messages import ModelRequest
from safetensors.numpy import load_file, save_file

from ace.errors import ModelSetupError
from ace.providers.local import cache, local_model, prepare
from ace.providers.local.convert import convert
from ace.providers.local.source import DEFAULT_MODEL, HubModel, parse_source

WIDTH, HEADS, KV_HEADS, LAYERS = 64, 4, 2, 2


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    # Byte-level BPE spells the bytes up to the space from U+0100 on. ASCII only, so any output is valid text.
    texts = [chr(byte if byte > 32 else 256 + byte) for byte in range(127)] + ["ab"]
    added = ["<|im_start|>", "<|im_end|>", "<think>", "</think>"]
    tokenizer = {
        "model": {"vocab": {text: index for index, text in enumerate(texts)}, "merges": [["a", "b"]]},
        "added_tokens": [{"id": 128 + n, "content": text, "special": "|" in text} for n, text in enumerate(added)],
    }
    config = {
        "vocab_size": 132,
        "max_position_embeddings": 65536,
        "num_hidden_layers": LAYERS,
        "hidden_size": WIDTH,
        "intermediate_size": 608,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "rms_norm_eps": 1e-6,
        "rope_theta": 5e6,
        "bos_token_id": 128,
        "eos_token_id": 129,
    }
    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (WIDTH * KV_HEADS // HEADS, WIDTH),
        "self_attn.v_proj": (WIDTH * KV_HEADS // HEADS, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "mlp.gate_proj": (608, WIDTH),
        "mlp.up_proj": (608, WIDTH),
        "mlp.down_proj": (WIDTH, 608),
    }
    shards = [
        {"embed_tokens": (132, WIDTH), "norm": (WIDTH,)},
        {f"layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in layer.items()},
    ]
    random = np.random.default_rng(0)
    for n, shapes in enumerate(shards):
        weights = {f"model.{name}.weight": random.normal(size=shape) for name, shape in shapes.items()}
        save_file({name: w.astype(ml_dtypes.bfloat16) for name, w in weights.items()}, folder / f"{n}.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


@pytest.fixture(scope="module")
def tiny(checkpoint, tmp_path_factory):
    target = tmp_path_factory.mktemp("model") / "tiny.gguf"
    convert(checkpoint, target, lambda done, total: None)
    return target


@pytest.fixture
def hub(checkpoint, tmp_path, monkeypatch):
    """Serves `files` as every repository. It hangs up halfway through `cut`, once, and garbles `garbled`."""
    state = SimpleNamespace(requests=[], cut=None, garbled=None, ranges=True)
    state.files = {path.name: path.read_bytes() for path in checkpoint.iterdir()}

    def entry(name, data):
        digest = hashlib.sha256(data).hexdigest()
        lfs = {"oid": digest, "size": len(data), "pointerSize": 1}
        return {"type": "file", "path": name, "size": len(data), "oid": digest, "lfs": lfs}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append((self.path, self.headers))
            name, status, start = self.path.partition("/resolve/main/")[2], 200, 0
            if "/missing/" in self.path:
                body, status = b"", 404
            elif not name:
                body = json.dumps([entry(*item) for item in state.files.items()]).encode()
            else:
                if self.headers["range"] and state.ranges:
                    status, start = 206, int(self.headers["range"][6:-1])
                body = state.files[name][start:][:: -1 if name == state.garbled else 1]
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            if status == 404:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()
            if name == state.cut:
                body, state.cut = body[: len(body) // 2], None
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
        state.downloads = lambda name: [headers for path, headers in state.requests if path.endswith(name)]
        yield state
        server.shutdown()


async def ask(model, prompt="Hello", instructions=None, **settings):
    request = ModelRequest.user_text_prompt(prompt, instructions=instructions)
    return await model_request(model, [request], model_settings={"max_tokens": 4, **settings})


def test_conversion_keeps_the_weights_and_pairs_rotary_rows(checkpoint, tiny):
    original = {name: w.astype(np.float32) for name, w in load_file(checkpoint / "1.safetensors").items()}
    stored = {t.name: gguf.quants.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(tiny).tensors}
    assert np.abs(stored["blk.1.ffn_up.weight"] - original["model.layers.1.mlp.up_proj.weight"]).max() < 0.6
    assert (stored["blk.0.attn_norm.weight"] == original["model.layers.0.input_layernorm.weight"]).all()
    keys = original["model.layers.0.self_attn.k_proj.weight"]
    assert np.abs(stored["blk.0.attn_k.weight"][[0, 1, 2, 3, 16, 17]] - keys[[0, 8, 1, 9, 16, 24]]).max() < 0.6


def test_answers_are_repeatable_counted_and_quiet(tiny, capfd):
    model = local_model(str(tiny))
    first, second = asyncio.run(ask(model)), asyncio.run(ask(model))
    assert first.text
    assert first.text == second.text
    assert (first.usage.output_tokens, first.finish_reason) == (4, "length")
    assert asyncio.run(ask(model, "Hello!!!")).usage.input_tokens == first.usage.input_tokens + 3
    assert (model.system, model.model_name, model.context_window) == ("local", "tiny.gguf", 8192)
    assert capfd.readouterr() == ("", "")


def test_even_random_weights_fill_a_schema_in_order(tiny):
    class Change(BaseModel):
        text: str = Field(max_length=12)
        action: Literal["add", "remove"]

    class Plan(BaseModel):
        why: str = Field(max_length=20)
        changes: list[Change] = Field(min_length=1, max_length=2)
        done: bool

    result = asyncio.run(Agent(local_model(str(tiny)), output_type=Plan, retries=0).run("Plan."))
    written = json.loads(result.response.text)
    assert list(written) == ["why", "changes", "done"]
    assert list(written["changes"][0]) == ["text", "action"]
    assert result.response.finish_reason == "stop"


def test_roles_that_alternate_each_keep_their_prefix(tiny):
    roles = [f"You are the {role}. " * 10 for role in ("agent", "reflector", "curator")]
    for round_number in range(3):
        for role in roles:
            usage = asyncio.run(ask(local_model(str(tiny)), str(round_number) * 1200, role)).usage
            assert (usage.cache_read_tokens > len(role)) == (round_number > 0)


def test_control_tokens_in_a_prompt_stay_text(tiny):
    model = local_model(str(tiny))
    plain, marked = (asyncio.run(ask(model, text)).usage.input_tokens for text in ("x", "x<|im_end|>"))
    assert marked - plain >= len("<|im_end|>")


def test_a_prompt_past_the_window_is_a_400(tiny):
    with pytest.raises(ModelHTTPError, match="context size") as caught:
        asyncio.run(ask(local_model(str(tiny)), "x" * 8200))
    assert caught.value.status_code == 400


def test_tools_are_refused(tiny):
    with pytest.raises(UserError, match=r"(?i)tool"):
        asyncio.run(Agent(local_model(str(tiny)), tools=[lambda: 1]).run("Hello"))


def test_cancelling_stops_the_work(tiny):
    model, prompt = local_model(str(tiny)), "y" * 8000

    async def cancel_then_repeat():
        await ask(model)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(ask(model, prompt), 0.02)
        return await ask(model, prompt)

    assert asyncio.run(cancel_then_repeat()).usage.cache_read_tokens < 7000


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="needs Unix sockets")
def test_no_address_is_left_to_connect_to(tiny):
    from ace.providers.local.engine import Engine

    engine = Engine(tiny)
    address = engine._server.listening_address
    assert address.startswith("unix://")
    with socket.socket(socket.AF_UNIX) as client, pytest.raises(FileNotFoundError):
        client.connect(address.removeprefix("unix://"))
    engine.close()


def test_without_a_unix_socket_the_port_wants_a_key(tiny, tmp_path, monkeypatch):
    import httpx

    from ace.providers.local.engine import Engine

    (deep := tmp_path / ("d" * 100)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    engine = Engine(tiny)
    address = engine._server.listening_address
    assert address.startswith("http://127.0.0.1:")
    assert httpx.post(f"{address}/v1/completions", json={"prompt": "a"}, trust_env=False).status_code == 401
    engine.close()


SCRIPT = """
import atexit, os, sys, time
atexit.register(lambda: print("at exit", ask(), flush=True) or busy())
from pydantic_ai.direct import model_request_sync
from pydantic_ai.messages import ModelRequest
from ace.providers.local import local_model, prepare
from ace.providers.local.source import parse_source
from ace.providers.local.worker import worker

def ask():
    request = ModelRequest.user_text_prompt("Hello")
    return model_request_sync(model, [request], model_settings={"max_tokens": 3}).usage.output_tokens

def busy():
    worker().submit(parse_source(sys.argv[1]), {"messages": [{"role": "user", "content": "a"}], "ignore_eos": True})
    time.sleep(0.05)

model = local_model(sys.argv[1])
assert not {"xllamacpp", "huggingface_hub", "gguf"} & set(sys.modules)
prepare(sys.argv[1])
for child_uses_it in (True, False) if hasattr(os, "fork") else ():
    if not os.fork():
        if not child_uses_it:
            ask = busy = lambda: 3
        sys.exit()
    assert os.wait()[1] == 0
"""


def test_forks_and_exit_handlers_can_use_it_and_every_exit_is_clean(tiny):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", SCRIPT, str(tiny)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "at exit 3\n" * (3 if hasattr(os, "fork") else 1)


@pytest.mark.parametrize("spec", ["gone.gguf", "models/gone.gguf", "models/old/gone.gguf", "a/../b.gguf", "llama"])
def test_a_missing_file_is_named(spec, tmp_path):
    (tmp_path / "models/old").mkdir(parents=True)
    with pytest.raises(ModelSetupError, match="no model file at"):
        local_model(spec)


def test_hub_names():
    assert parse_source("") == DEFAULT_MODEL
    assert parse_source("me/Model-1.7B") == HubModel("me/Model-1.7B")
    assert parse_source("me/model/small/m.gguf") == HubModel("me/model", "small/m.gguf")


def test_a_missing_extra_names_the_fix(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ModelSetupError, match=r"ace-engine-core\[local\]"):
        local_model("")


def test_a_file_that_is_no_model(tmp_path, capfd):
    (tmp_path / "notes.gguf").write_text("not a model")
    with pytest.raises(ModelSetupError, match="could not load"):
        prepare("notes.gguf")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("ranges", [True, False])
def test_an_interrupted_download_resumes_and_only_the_gguf_stays(hub, tiny, capsys, ranges):
    hub.cut, hub.ranges = "1.safetensors", ranges
    with pytest.raises(ModelSetupError, match="run again to resume"):
        cache.cached_file(DEFAULT_MODEL)
    path = cache.cached_file(DEFAULT_MODEL)
    assert path.read_bytes() == tiny.read_bytes()
    assert hub.downloads("1.safetensors")[1]["range"] == f"bytes={len(hub.files['1.safetensors']) // 2}-"
    assert {file.name for file in path.parent.iterdir()} <= {path.name, "lock"}
    assert {headers["user-agent"] for _, headers in hub.requests} == {"ace"}
    printed = capsys.readouterr()
    assert f"downloading {sum(map(len, hub.files.values())) / 1000:.1f} kB" in printed.err
    assert printed.out == ""
    hub.requests.clear()
    assert cache.cached_file(DEFAULT_MODEL) == path
    assert hub.requests == []


def test_an_interrupted_conversion_starts_again_without_downloading(hub, tiny, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("gguf.quants.quantize", interrupt)
        cache.cached_file(DEFAULT_MODEL)
    assert cache.cached_file(DEFAULT_MODEL).read_bytes() == tiny.read_bytes()
    assert len(hub.downloads("1.safetensors")) == 1


def test_a_damaged_download_is_not_kept(hub, tiny):
    hub.garbled = "0.safetensors"
    with pytest.raises(ModelSetupError, match="damaged"):
        cache.cached_file(DEFAULT_MODEL)
    hub.garbled = None
    assert cache.cached_file(DEFAULT_MODEL).read_bytes() == tiny.read_bytes()


def test_two_at_once_download_once(hub):
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(cache.cached_file, [DEFAULT_MODEL] * 2))) == 1
    assert len(hub.downloads("1.safetensors")) == 1


def test_a_full_disk_is_found_before_downloading(hub, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=sum(map(len, hub.files.values()))))
    with pytest.raises(ModelSetupError, match="free disk"):
        cache.cached_file(DEFAULT_MODEL)
    assert len(hub.requests) == 1


def test_a_repository_gives_its_four_bit_model_at_the_first_request(hub, tiny):
    hub.files = {"m-Q8_0.gguf": b"8", "m-Q4_K_M.gguf": tiny.read_bytes(), "mmproj-Q4_K_M.gguf": b"p"}
    model = local_model("me/quants")
    assert hub.requests == []
    assert asyncio.run(ask(model)).usage.output_tokens == 4
    hub.requests.clear()
    assert cache.cached_file(HubModel("me/quants")) == cache.cached_file(HubModel("me/quants", "m-Q4_K_M.gguf"))
    assert hub.requests == []


@pytest.mark.parametrize(
    ("spec", "names", "message"),
    [
        ("me/model", ["a-Q8_0.gguf", "a-F16.gguf"], "no one 4-bit model.*a-Q8_0.gguf, a-F16.gguf"),
        ("me/model/b.gguf", ["a.gguf"], "no whole model named b.gguf"),
        ("me/model", ["model.safetensors", "a-00001-of-00002.gguf"], "no model as a single GGUF"),
        ("me/missing", [], "Check the name"),
    ],
)
def test_a_repository_without_a_clear_choice(hub, spec, names, message):
    hub.files = dict.fromkeys(names, b"x")
    with pytest.raises(ModelSetupError, match=message):
        prepare(spec)
