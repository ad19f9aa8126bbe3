"""MCP in both directions. See docs/mcp.md.

As a client: `servers` makes a `declaration` of each, `discovery` asks what it offers, `locking` pins that in a
`lock_file`, and `tools` puts it under the guard. `calling` carries an allowed call over a `connection`.

As a server: `gateway` and `skill_tools` are the two that we offer, `asking` puts questions to their clients, and
`serving` hosts them, on stdio or in `http_sessions`.

`pipes` and `shortcuts` are stdio for both. `starter` turns a `desktop` client's config into an agent, with the
`programs` that it names. Compiling imports no SDK.
"""

from governed.integrations.mcp.servers import McpServer

__all__ = ["McpServer"]
