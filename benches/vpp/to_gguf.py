"""Turns a SmolLM2 checkpoint into a Q8_0 GGUF file for llama-server.

Packaged builds of llama.cpp come without its converter. Usage: to_gguf.py MODEL_FOLDER OUT.gguf
"""

# mypy: disable-error-code="import-not-found"

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal

Q8_0 = gguf.GGMLQuantizationType.Q8_0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    config = json.loads((args.model / "config.json").read_bytes())
    writer = gguf.GGUFWriter(args.out, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, args.model)
    add_weights(writer, args.model, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_shape(writer: Any, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def add_tokenizer(writer: Any, model: Path) -> None:
    tokenizer = json.loads((model / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if it in control else "NORMAL"] for it in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(model, load_merges=True).add_to_gguf(writer)


def add_weights(writer: Any, model: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for source, tensor in SafetensorsLocal(model / "model.safetensors").tensors.items():
        if tensor.dtype != "BF16":
            raise SystemExit(f"{source} is {tensor.dtype}; only BF16 is read")
        # A bfloat16 is the upper half of a float32.
        bits = tensor.mmap_bytes().view(np.uint16).astype(np.uint32) << 16
        weights = bits.view(np.float32).reshape(tensor.shape)
        if source.endswith(("q_proj.weight", "k_proj.weight")):
            # The checkpoint rotates a head's two halves against each other; llama.cpp, adjacent rows.
            halves = weights.reshape(-1, 2, head_size // 2, tensor.shape[1])
            weights = halves.swapaxes(1, 2).reshape(tensor.shape)
        name = names.get_name(source, try_suffixes=(".weight",))
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            writer.add_tensor(name, gguf.quantize(weights, Q8_0), raw_dtype=Q8_0)


if __name__ == "__main__":
    main()
