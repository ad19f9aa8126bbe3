"""Rules as data, the facts of a call, and the one pure function that decides.

`policy_file` reads a document into the records of `policy_spec`, which is what a manifest stores. `layer` compiles one
policy, with `paths`, `network`, `commands` and `arguments` for the four kinds of rule, and `rules` collects all that
bears on one tool (`tool_spec`). `gather` does the I/O that yields `facts`, and `decide` needs nothing else.
"""
