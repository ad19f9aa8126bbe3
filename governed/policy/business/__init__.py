"""Business rules: `require`, `let`, `lookups`, `lock` and `limits`.

`business_file` reads them, and `business_rules` compiles those of one tool. `judging` is their part of `decide`, on the
facts of `business_facts`. `disclosure` says what the ledger keeps of those facts, and `supposing` makes the ones that a
person or a witness supposes. An agent with no such rule loads only `business_facts`.
"""
