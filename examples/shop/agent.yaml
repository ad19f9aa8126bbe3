# governed run examples/shop/agent.yaml "Swap my kettle for a black one." --principal '{"id": "visitor"}'
version: 1
name: shop
instructions: Help one customer with their orders. Identify them first.
model:
  provider: scripted
  script:
    - {tool: get_order_details, arguments: {order_id: "#A2"}}  # denied: nobody is identified yet
    - {tool: find_user_id_by_email, arguments: {email: mina@example.com}}
    - {tool: cancel_pending_order, arguments: {order_id: "#B1", reason: no longer needed}}  # denied: someone else's
    - tool: exchange_delivered_order_items  # denied: 14.50 more, and the gift card holds 10
      arguments: {order_id: "#A2", item_ids: [k-white], new_item_ids: [k-black], payment_method_id: gift_1}
    - tool: exchange_delivered_order_items  # runs once the customer says yes
      arguments: {order_id: "#A2", item_ids: [k-white], new_item_ids: [k-black], payment_method_id: card_1}
    - Your black kettle is on its way.
policy: policy.yaml
budget: {max_steps: 30, max_tool_calls: 500}
tools: ["shop_tools:TOOLS"]
