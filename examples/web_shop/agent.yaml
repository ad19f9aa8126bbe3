# The agent of app.py. Its model is a script, so that it runs with no key: put your own here.
version: 1
name: web_shop
instructions: Help the signed-in customer with their orders.
model:
  provider: scripted
  script:
    - {tool: list_orders}
    - {tool: cancel_order, arguments: {order_id: A1}}
    - Is there anything else?
policy: policy.yaml
budget: {max_steps: 10, max_tool_calls: 20}
tools: ["orders:list_orders", "orders:get_order", "orders:cancel_order"]
