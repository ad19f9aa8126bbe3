# No path, host, variable or command is granted unless it stands here. Denies beat grants.
version: 1
filesystem:
  read: ["notes/**"]
  write: ["drafts/**"]
  deny: [".env", "*.pem", "*.key"]
network:
  allow: []
tool_errors: hidden  # an exception's text goes to your log, and never to the model
