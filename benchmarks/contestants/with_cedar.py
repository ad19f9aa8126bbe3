import cedarpy

RULE = 'permit(principal, action == Action::"read", resource) when {{ context.path like "{}*" }};'
REQUEST = {
    "principal": {"type": "Agent", "id": "reader"},
    "action": {"type": "Action", "id": "read"},
    "resource": {"type": "Tool", "id": "read_note"},
}


def decider(folders):
    policies = cedarpy.PolicySet.from_str("\n".join(map(RULE.format, folders)))
    entities = cedarpy.Entities.from_json_str("[]")
    return lambda path: cedarpy.is_authorized(REQUEST | {"context": {"path": path}}, policies, entities).allowed


FIVE = """permit(principal, action, resource) when {
    context.order.customer == context.customer_id && context.order.status == "delivered" &&
    context.amount <= context.order.total && context.amount <= 1000 && ["EUR", "USD"].contains(context.currency)
};"""


def judge(order):
    policies, entities = cedarpy.PolicySet.from_str(FIVE), cedarpy.Entities.from_json_str("[]")
    known = {"order": order, "customer_id": "c-9"}
    return lambda call: cedarpy.is_authorized(REQUEST | {"context": known | call}, policies, entities).allowed
