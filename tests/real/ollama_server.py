"""A real Ollama on loopback. By default it serves SmolLM2-135M-Instruct (Hugging Face, Apache-2.0) as `smol`.

So small a model calls a tool only after worked examples, which the template gives it. Its answers are of no use, and
each ends at its first full stop. The tokens, the parsing of its calls and the wire formats are all real.
"""

import os
import subprocess
from contextlib import contextmanager

from tests.real.programs import cached, conda, free_port, serving

EXAMPLE = """<|im_start|>user
What is the weather in CITY?<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "get_weather", "arguments": {"city": "CITY"}}
</tool_call><|im_end|>
"""
TEMPLATE = (
    """{{- $answered := false }}{{- range .Messages }}{{ if eq .Role "tool" }}{{ $answered = true }}{{ end }}{{ end }}
{{- if and .Tools (not $answered) }}<|im_start|>system
Answer with a function call. Functions:{{ range .Tools }}
{{ . }}{{ end }}<|im_end|>
"""
    + "".join(EXAMPLE.replace("CITY", city) for city in ("Oslo", "Rome"))
    + """{{ end }}{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
{{ if $answered }}The weather is{{ end }}"""
)
MODELFILE = f'''FROM {{weights}}
PARAMETER num_thread 1
PARAMETER num_ctx 1024
PARAMETER stop <|im_end|>
PARAMETER stop .
TEMPLATE """{TEMPLATE}"""
'''


def _download(folder):
    from huggingface_hub import snapshot_download

    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", local_dir=folder, allow_patterns=files)


def smol():
    return MODELFILE.replace("{weights}", str(cached("smollm2", _download)))


@contextmanager
def ollama(home, name="smol", modelfile=smol):
    """Yields its URL. All that it writes goes beneath `home`."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    program, port = conda("ollama", "ollama=0.24.*=cpu*") / "ollama", free_port()
    url = f"http://127.0.0.1:{port}"
    environment = {"PATH": os.defpath, "HOME": str(home), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    (home / "Modelfile").write_text(modelfile())
    with open(home / "log", "w") as log, serving([program, "serve"], port, env=environment, stdout=log, stderr=log):
        subprocess.run([program, "create", name], cwd=home, env=environment, check=True, stdout=log, stderr=log)
        yield url
