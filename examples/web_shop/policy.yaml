version: 1
tool_errors: hidden  # a database's errors may hold its address

lookups:
  order: {tool: get_order, parameters: [order_id]}

tools:
  "*_order":
    require:
      - {that: 'order(args.order_id).customer == principal.id', say: That order is someone else's.}
  cancel_order:
    confirm: true
    lock: {order: 'principal.tenant + " " + args.order_id'}
    require:
      - {that: 'order(args.order_id).status == "pending"', say: The order isn't pending.}

limits:
  cancellations: {tools: [cancel_order], per: [principal.tenant], within: 24h, max_calls: 500}
