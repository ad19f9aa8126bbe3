"""Tools: declaring your own, and the ones that come built in."""

from governed.tools.command_tool import run_command
from governed.tools.context import Context
from governed.tools.declaring import Tool, tool
from governed.tools.file_tools import create_directories, edit_file, list_directory, read_file, search_files, write_file
from governed.tools.markers import ReadPath, Url, WritePath
from governed.tools.toolset import ToolSet
from governed.tools.web import fetch

__all__ = [
    "Context",
    "ReadPath",
    "Tool",
    "ToolSet",
    "Url",
    "WritePath",
    "create_directories",
    "edit_file",
    "fetch",
    "list_directory",
    "read_file",
    "run_command",
    "search_files",
    "tool",
    "write_file",
]
