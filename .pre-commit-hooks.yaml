- id: governed-gate
  name: Each agent has a current manifest, and no private key is staged
  description: Set `additional_dependencies` to what your tools import.
  entry: governed gate --check current
  language: python
  pass_filenames: false
  always_run: true
- id: governed-verify
  name: The manifest is what the agent compiles to
  description: Set `args` to those of `governed manifest verify`, and `additional_dependencies` to what your tools import.
  entry: governed manifest verify
  args: [agent.yaml, --manifest, manifest.json]
  language: python
  pass_filenames: false
  always_run: true
