# `make docs` builds the site into build/site. The pages keep their places in the repository, so a link works in both.
site_name: Governed
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false
strict: true
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey, accent: indigo}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey, accent: indigo}
extra_css: [docs/site.css]
plugins: [search]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

nav:
  - Governed: README.md
  - docs/tutorial.md
  - docs/glossary.md
  - Guides:
      - docs/guides/existing-agent.md
      - docs/guides/developer.md
      - docs/guides/reviewer.md
      - docs/guides/operator.md
      - docs/guides/auditor.md
  - Building:
      - docs/agents.md
      - docs/tools.md
      - docs/runtime.md
      - docs/models.md
      - docs/streaming.md
      - docs/typed-output.md
      - docs/memory.md
      - docs/hooks.md
      - docs/orchestration.md
      - docs/mcp.md
      - docs/frameworks.md
  - Rules and reviews:
      - docs/policy.md
      - docs/business-rules.md
      - docs/approvals.md
      - docs/containment.md
      - docs/gate.md
      - docs/reviews.md
      - docs/claims.md
  - Operating:
      - docs/serving.md
      - docs/deployment.md
      - docs/operating.md
      - docs/ledger.md
  - Auditing:
      - docs/auditing.md
      - docs/regulated.md
  - Reference:
      - docs/reference/api.md
      - docs/commands.md
      - docs/reference/commands.md
      - docs/reference/policy-keys.md
      - docs/reference/entries.md
      - docs/manifest.md
      - docs/ledger-format.md
      - docs/state.md
  - About:
      - docs/choosing.md
      - docs/performance.md
      - THREAT_MODEL.md
      - docs/architecture.md
      - CONTRIBUTING.md
      - SECURITY.md
