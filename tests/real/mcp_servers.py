"""The protocol makers' own programs."""

import subprocess

from tests.real.programs import UV, cached, debian, npm

_VERSIONS = {"conformance": "0.1.16"} | dict.fromkeys(
    ("server-filesystem", "server-everything", "server-memory"), "2026.8.31"
)
_IN_PYTHON = ("mcp-server-git", "mcp-server-fetch", "mcp-server-time")


def official(name):
    """The command that starts one of them, and the folders that it needs."""
    node, modules = npm("mcp-programs", *(f"@modelcontextprotocol/{each}@{at}" for each, at in _VERSIONS.items()))
    script = modules / "@modelcontextprotocol" / name / "dist" / "index.js"
    return [str(node), str(script)], [str(node.parent.parent), str(modules)]


def python_servers():
    """The `bin` folder of an environment that has them."""

    def install(folder):
        subprocess.run([UV, "venv", "--quiet", "--python", debian("/usr/bin/python3", "python3"), folder], check=True)
        subprocess.run(
            [UV, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder, *_IN_PYTHON], check=True
        )

    return cached("mcp-python-servers", install) / "bin"
