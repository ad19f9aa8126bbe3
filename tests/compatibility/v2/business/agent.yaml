version: 1
name: sample
model:
  provider: scripted
  script:
    - {tool: identify, arguments: {}}
    - {tool: refund, arguments: {order_id: A, amount: 40}}
    - {tool: refund, arguments: {order_id: B, amount: 55}}
    - Done.
tools: ["sample_shop:identify", "sample_shop:refund"]
policy:
  filesystem: {read: ["tenants/${principal.tenant}/**"]}
  lookups:
    order: {tool: "sample_shop:get_order", parameters: [order_id], record: [status]}
  tools:
    refund:
      let: {o: order(args.order_id)}
      lock: {order: args.order_id}
      require:
        - {that: 'o.status == "delivered" && earlier.identify.exists(c, c.result == o.customer)', say: Not this one.}
        - {that: 'args.amount <= 50', otherwise: ask}
  limits:
    total: {tools: [refund], per: [principal.tenant], sum: args.amount, max: 100}
