"""Conditions: a subset of CEL (https://cel.dev), with exact numbers.

`parsing` has Google's library parse and check a text, and gives the tree of `syntax`. `resolving` binds its names,
which makes a `Condition`. `evaluating` turns the tree into a function, with `operations`, `exact_numbers` and `times`
for what each operator means. `json_data` brings Python values in. The gate's solver reads the same tree.
"""
