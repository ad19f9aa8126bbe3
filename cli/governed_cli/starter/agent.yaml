version: 1
name: assistant
instructions: Answer from the files under notes/.

# A script stands in for a model, so that this runs with no key. `--profile live` uses a real one.
model:
  provider: scripted
  script:
    - {tool: read_file, arguments: {path: notes/welcome.md}}
    - {tool: read_file, arguments: {path: .env}}
    - "(Scripted) I read the welcome note. The policy kept me out of .env."

policy: policy.yaml
budget: {max_steps: 25, max_tool_calls: 100}

skills:
  answer:
    description: Answer a question from the notes
    tools: [read_file, list_directory, search_files, write_file]

profiles:
  live:
    model: {provider: openai, name: gpt-6-luna, api_key_env: OPENAI_API_KEY}
