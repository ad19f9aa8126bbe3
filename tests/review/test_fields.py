from msgspec import inspect

from governed.manifest.spec import AgentSpec
from governed.policy.tool_spec import ToolSpec
from governed.review.diff import field_orders as fields
from governed.review.diff.orders import Optional, Record


def parts(declared):
    """A record's fields, or "*" for the values of a mapping."""
    match declared:
        case inspect.StructType():
            return {each.encode_name: each.type for each in declared.fields}
        case inspect.DictType() if not isinstance(declared.value_type, inspect.AnyType):
            return {"*": declared.value_type}
        case inspect.UnionType():
            return {name: inner for option in declared.types for name, inner in parts(option).items()}
    return {}


def unordered(declared, order, where=""):
    """The fields of a record that have no order of their own. An order that isn't a Record takes its value whole."""
    while isinstance(order, Optional):
        order = order.order
    for name, inner in parts(declared).items() if isinstance(order, Record) else ():
        if name in order.orders:
            yield from unordered(inner, order.orders[name], f"{where}{name}.")
        else:
            yield where + name


def test_every_field_of_a_manifest_has_an_order():
    missing = list(unordered(inspect.type_info(AgentSpec), fields.AGENT))
    assert missing == [], "give each a line in governed/review/diff/field_orders.py"


def test_a_field_without_an_order_is_noticed_at_any_depth():
    class GrownTool(ToolSpec, frozen=True, kw_only=True):
        novel: str | None = None

    class GrownAgent(AgentSpec, frozen=True, kw_only=True):
        novel: str | None = None
        tools: dict[str, GrownTool]

    assert sorted(unordered(inspect.type_info(GrownAgent), fields.AGENT)) == ["novel", "tools.*.novel"]
