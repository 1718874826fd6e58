"""Turn a SmolLM3 checkpoint into a 4-bit GGUF file, one tensor at a time."""

import json
import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class _Tensor:
    shard: Path
    name: str
    shape: tuple[int, ...]

    @property
    def kind(self) -> gguf.GGMLQuantizationType:
        if len(self.shape) == 1:
            return gguf.GGMLQuantizationType.F32
        # The embeddings also score the output, where four bits cost too much accuracy.
        return gguf.GGMLQuantizationType.Q8_0 if "embed_tokens" in self.name else gguf.GGMLQuantizationType.Q4_0

    @property
    def byte_shape(self) -> tuple[int, ...]:
        return gguf.quants.quant_shape_to_byte_shape(self.shape, self.kind)

    @property
    def size(self) -> int:
        return int(np.prod(self.byte_shape))


def convert(checkpoint: Path, target: Path, report: Callable[[int, int], None]) -> None:
    """Write `target`, telling `report` the bytes done and the total after each tensor."""
    config = json.loads((checkpoint / "config.json").read_bytes())
    tensors = [tensor for shard in sorted(checkpoint.glob("*.safetensors")) for tensor in _list_tensors(shard)]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    with closing(gguf.GGUFWriter(target, "smollm3")) as writer:
        _describe_network(writer, config)
        _describe_tokenizer(writer, config, json.loads((checkpoint / "tokenizer.json").read_bytes()))
        for tensor in tensors:
            name = names[tensor.name.removesuffix(".weight")] + ".weight"
            writer.add_tensor_info(name, tensor.byte_shape, np.dtype(np.uint8), tensor.size, tensor.kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done, total = 0, sum(tensor.size for tensor in tensors)
        for tensor in tensors:
            writer.write_tensor_data(_quantize(tensor, config["hidden_size"] // config["num_attention_heads"]))
            done += tensor.size
            report(done, total)
    with target.open("ab") as file:
        os.fsync(file.fileno())


def _list_tensors(shard: Path) -> list[_Tensor]:
    with safe_open(shard, "np") as file:
        return [_Tensor(shard, name, tuple(file.get_slice(name).get_shape())) for name in file.offset_keys()]


def _quantize(tensor: _Tensor, head_size: int) -> NDArray[np.uint8]:
    packed = np.empty(tensor.byte_shape, np.uint8)
    # Opened for each tensor, because pages once read stay resident until the file is unmapped.
    with safe_open(tensor.shard, "np") as file:
        source = file.get_slice(tensor.name)
        if len(tensor.shape) == 1:
            packed[:] = source[:].astype(np.float32).view(np.uint8)
            return packed
        for start in range(0, len(packed), _ROWS_AT_ONCE):
            rows = slice(start, min(start + _ROWS_AT_ONCE, len(packed)))
            packed[rows] = gguf.quants.quantize(source[rows].astype(np.float32), tensor.kind)
    if tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
        # The checkpoint rotates row i of a head with row i + half; llama.cpp rotates neighbouring rows.
        return packed[np.arange(len(packed)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1).ravel()]
    return packed


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    texts = [""] * config["vocab_size"]
    kinds = [gguf.TokenType.NORMAL] * len(texts)
    for text, index in tokenizer["model"]["vocab"].items():
        texts[index] = text
    for token in tokenizer["added_tokens"]:
        texts[token["id"]] = token["content"]
        kinds[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")  # llama.cpp's name for the way SmolLM3 splits words
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(files(__package__).joinpath("chat.jinja").read_text(encoding="utf-8"))
