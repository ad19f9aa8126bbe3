"""The built-in tools, by the names that an agent may list."""

from __future__ import annotations

from governed.tools.command_tool import run_command
from governed.tools.declaring import Tool
from governed.tools.file_tools import create_directories, edit_file, list_directory, read_file, search_files, write_file
from governed.tools.web import fetch

_TOOLS = (create_directories, edit_file, fetch, list_directory, read_file, run_command, search_files, write_file)
BUILT_IN: dict[str, Tool] = {each.name: each for each in _TOOLS}
