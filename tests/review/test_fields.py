from collections.abc import Mapping

from governed.manifest import shape
from governed.review.diff import field_orders as fields
from governed.review.diff.orders import Optional, Record


def unordered(declared, order, where=""):
    """The fields of a shape that have no order of their own. An order that isn't a Record takes its value whole."""
    while isinstance(order, Optional):
        order = order.order
    if isinstance(declared, Mapping) and isinstance(order, Record):
        for key, inner in declared.items():
            if (name := key.rstrip("?")) in order.orders:
                yield from unordered(inner, order.orders[name], f"{where}{name}.")
            else:
                yield where + name


def test_every_field_of_a_manifest_has_an_order():
    assert list(unordered(shape.AGENT, fields.AGENT)) == [], "give each a line in governed/review/diff/field_orders.py"


def test_a_field_without_an_order_is_noticed_at_any_depth():
    grown = {**shape.AGENT, "novel?": str, "tools": {"*": {**shape.TOOL, "novel?": str}}}
    assert sorted(unordered(grown, fields.AGENT)) == ["novel", "tools.*.novel"]
