version: 1
name: served
mcp:
  desk: {url: "https://desk.example.com/mcp"}
tools: [desk_echo]
