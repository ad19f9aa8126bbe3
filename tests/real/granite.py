"""IBM's granite-4.0-350m (Hugging Face, Apache-2.0), which picks its tools unaided, in a form that Ollama serves.

Ollama's importer doesn't know its architecture. But all its layers are attention, so its weights fit GGUF's `granite`.
"""

import json

from tests.real.programs import cached

# The model's own chat format. It shows the syntax of a call, and no example of one.
TEMPLATE = """<|start_of_role|>system<|end_of_role|>{{ .System }}
{{- if .Tools }}

You can call these tools:
<tools>
{{- range .Tools }}
{{ json . }}
{{- end }}
</tools>

To call one, write its name and arguments as JSON inside <tool_call></tool_call> tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>
{{- end }}<|end_of_text|>
{{ range .Messages }}
{{- if eq .Role "tool" }}<|start_of_role|>user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response><|end_of_text|>
{{ else if ne .Role "system" }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}
{{- if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|end_of_text|>
{{ end }}{{ end }}<|start_of_role|>assistant<|end_of_role|>"""


def modelfile():
    weights = cached("granite-4.0-350m", _make) / "granite.gguf"
    parameters = "PARAMETER num_thread 1\nPARAMETER num_ctx 2048\nPARAMETER stop <|end_of_text|>"
    return f'FROM {weights}\n{parameters}\nTEMPLATE """{TEMPLATE}"""\n'


def _make(folder):
    import gguf
    from huggingface_hub import snapshot_download

    files = ["config.json", "model.safetensors", "tokenizer.json"]
    snapshot_download("ibm-granite/granite-4.0-350m", local_dir=folder, allow_patterns=files)
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(folder / "granite.gguf", "granite")
    _add_shape(writer, config)
    _add_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_text()))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    kind = gguf.GGMLQuantizationType.Q8_0
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    for name, tensor in _as_llama(_tensors(folder / "model.safetensors"), config):
        name = names.get_name(name, try_suffixes=[".weight"])
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            writer.add_tensor(name, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (folder / "model.safetensors").unlink()


def _add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer, config, tokenizer):
    from gguf import TokenType

    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    kinds = [TokenType.NORMAL] * len(ids)
    for token in tokenizer["added_tokens"]:
        kinds[token["id"]] = TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(kinds)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors(file):
    """Those of a safetensors file, as float32. Its own reader needs torch for bfloat16."""
    import gguf
    import numpy

    content = numpy.memmap(file, mode="r")
    data_start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    index = json.loads(content[8:data_start].tobytes())
    index.pop("__metadata__", None)
    for name, about in index.items():
        assert about["dtype"] == "BF16"
        start, end = about["data_offsets"]
        raw = numpy.array(content[data_start + start : data_start + end])
        yield name, gguf.dequantize(raw, gguf.GGMLQuantizationType.BF16).reshape(about["shape"])


def _as_llama(tensors, config):
    """GGUF has the gate apart from the up projection, and the two halves of each rotary head interleaved."""
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in tensors:
        part = name.split(".")[-2]
        if part in heads:
            halves = tensor.reshape(heads[part], 2, -1, tensor.shape[1])
            yield name, halves.swapaxes(1, 2).reshape(tensor.shape)
        elif part == "input_linear":
            yield name.replace("shared_mlp.input_linear", "mlp.gate_proj"), tensor[: len(tensor) // 2]
            yield name.replace("shared_mlp.input_linear", "mlp.up_proj"), tensor[len(tensor) // 2 :]
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), tensor
