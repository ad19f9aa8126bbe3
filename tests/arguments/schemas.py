"""Random JSON Schemas, as servers and frameworks write them, and the oracle for them."""

from itertools import count

from tests.arguments.signatures import Kind, Leaf, leaves_of

_numbers = count()


def leaf(random, depth, definitions):
    role = random.choice(["read", "read", "write", "url", "amount"])
    kind = "integer" if role == "amount" else "string"
    schema = random.choice([{"type": kind}, {"type": [kind, "null"]}, {"anyOf": [{"type": "null"}, {"type": kind}]}])
    return Kind(schema, lambda name, fill: fill(Leaf(role, name)), lambda value: [value])


def kind(random, depth, definitions):
    maker = leaf if depth == 0 or random.random() < 0.2 else random.choice(MAKERS)
    return maker(random, depth - 1, definitions)


def array(random, depth, definitions):
    inner, size = kind(random, depth, definitions), random.randint(1, 2)
    return Kind(
        {"type": "array", "items": inner.annotation},
        lambda name, fill: [inner.write(name, fill) for _ in range(size)],
        lambda value: [each for item in value for each in inner.read(item)],
    )


def pair(random, depth, definitions):
    inner = kind(random, depth, definitions)
    if any(each.role == "amount" for each in leaves_of(inner)):
        return inner
    places = [{"type": "boolean"}, inner.annotation]
    schema = {"type": "array", random.choice(["prefixItems", "items"]): places}
    return Kind(schema, lambda name, fill: [True, inner.write(name, fill)], lambda value: inner.read(value[1]))


def mapping(random, depth, definitions):
    inner = kind(random, depth, definitions)
    keys = random.sample(["k", "k.path", "k*", "kk"], random.randint(1, 2))
    schema = random.choice(
        [
            {"additionalProperties": inner.annotation},
            {"patternProperties": {"^k": inner.annotation}},
            {"patternProperties": {"^k": inner.annotation}, "additionalProperties": False},
            {"additionalProperties": True},
        ]
    )
    if schema.get("additionalProperties") is True and not inner.is_object:
        schema = {"additionalProperties": inner.annotation}
    return Kind(
        {"type": "object", **schema},
        lambda name, fill: {each: inner.write(f"{name}.*", fill) for each in keys},
        lambda value: [each for item in value.values() for each in inner.read(item)],
    )


def record(random, depth, definitions):
    names = [random.choice(["f{}", "f.{}", "a b/{}", "$f{}"]).format(next(_numbers)) for _ in range(2)]
    fields = {name: kind(random, depth, definitions) for name in names}
    first, second = ({"properties": {name: each.annotation}, "required": [name]} for name, each in fields.items())
    other = {"properties": {"other": {"type": "integer"}}, "required": ["other"]}
    both = {"properties": first["properties"] | second["properties"], "required": names}
    schema = random.choice(
        [
            both,
            both,
            {"allOf": [first, second]},
            first | {"oneOf": [second, other]},
            {"anyOf": [other, both]},
            second | {"$ref": _defined(first, definitions)},
        ]
    )
    return Kind(
        {"type": "object", **schema},
        lambda name, fill: {key: each.write(f"{name}.{key}".removeprefix("."), fill) for key, each in fields.items()},
        lambda value: [leaf for key, each in fields.items() for leaf in each.read(value[key])],
        is_object=depth == 0,
    )


def reference(random, depth, definitions):
    inner = kind(random, depth, definitions)
    return Kind({"$ref": _defined(inner.annotation, definitions)}, inner.write, inner.read)


def _defined(schema, definitions):
    definitions[name := f"a/b {next(_numbers)}"] = schema
    return "#/$defs/" + name.replace("/", "~1").replace(" ", "%20")


def recursive(random, depth, definitions):
    """The name of the second link stands for all that follow it."""
    inner, length = leaf(random, 0, definitions), random.randint(2, 4)
    link = {"type": "object", "properties": {"item": inner.annotation}}
    link["properties"]["next"] = itself = {"$ref": _defined(link, definitions)}

    def write(name, fill, index=0):
        item = inner.write(f"{name}.next.item" if index else f"{name}.item", fill)
        return {"item": item} | ({"next": write(name, fill, index + 1)} if index + 1 < length else {})

    def read(value):
        return [value["item"], *read(value.get("next"))] if value else []

    return Kind(dict(itself), write, read)


MAKERS = [array, pair, mapping, mapping, record, record, record, reference, recursive]


def schema(random):
    """A whole schema, and the `Kind` of all its arguments together."""
    definitions = {}
    root = record(random, random.randint(0, 3), definitions)
    return root.annotation | {"$defs": definitions}, root
