# What the agents of this repository may never do, and who may let one do more. `make gate` reads it from the base branch.
version: 1

# Until a maintainer stands here, no widening passes. docs/reviews.md has the forms, such as `NAME: {github: LOGIN}`.
reviewers:
threshold: 1

# No review overrides a claim. `governed policy prove examples/*/agent.yaml --trust trust.yaml` proves them.
claims:
  own_orders_only:
    agents: [shop]
    tools: ["*_pending_order*", "*_delivered_order_items"]
    always: >-
      get_order_details(args.order_id).user_id
      == (earlier.find_user_id_by_email + earlier.find_user_id_by_name_zip)[0].result
  only_pending_orders_change:
    agents: [shop]
    tools: ["*_pending_order*"]
    always: get_order_details(args.order_id).status == "pending"
  items_change_once:
    agents: [shop]
    tools: [exchange_delivered_order_items, modify_pending_order_items]
    unasked: {max_calls: 1, per: [args.order_id]}
  no_huge_refund: {agents: [support], tools: [refund], always: args.amount <= 5000}
  customers_stay_private: {agents: [support], after: private, never: [network, remote, command]}

# Stored samples, and the templates of `governed init` and `governed demo`.
exclude: [/tests/, /cli/]
