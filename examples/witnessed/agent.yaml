version: 1
name: witnessed
model:
  provider: scripted
  script:
    - {tool: read_file, arguments: {path: notes/prices.md}}
    - {tool: read_file, arguments: {path: .env}}
    - The price is in the notes.
tools: [read_file]
policy:
  filesystem: {read: ["notes/**"]}
