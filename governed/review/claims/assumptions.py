"""What a proof takes on trust, in sentences for the reviewer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.policy.conditions.syntax import Earlier, LookUp, Name, Node, nodes_in
from governed.review.claims.bounds import Measure


def of_a_condition(*trees: Node) -> list[str]:
    nodes = [node for tree in trees for node in nodes_in(tree)]
    looked_up = _listed(node.lookup.tool for node in nodes if isinstance(node, LookUp))
    earlier = _listed(node.tool for node in nodes if isinstance(node, Earlier))
    names_principal = any(isinstance(node, Name) and node.name == "principal" for node in nodes)
    sentences = {
        f"what {looked_up} gives is true, and still so when the call runs": looked_up,
        f"what {earlier} returned is true": earlier,
        "the application gives each run its true principal": names_principal,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def of_a_limit(measure: Measure) -> list[str]:
    kept = ["all runs share one state store", "a share is given back only for a call that had no effect"]
    return [*kept, *of_a_condition(*measure.per, *filter(None, [measure.amount]))]


def of_a_label(label: str, agents: Sequence[Manifest]) -> list[str]:
    books = [*map(rulebook_of, agents)]
    labels = [layer.data.labels[label] for book in books for layer in book.all_layers() if label in layer.data.labels]
    sources = _listed(name for each in labels for name in (*(each.paths or ()), *(each.tools or ())))
    endpoints = _listed(model.endpoint for book in books for model in book.spec.models)
    listeners = _listed(name for book in books for name in book.spec.listeners or ())
    sentences = {
        f"all {label} data comes from {sources}": True,
        f"these model endpoints may see it: {endpoints}": endpoints,
        f"these listeners may see it: {listeners}": listeners,
        "whoever gets the run's answer may see it": True,
        "a tool with no sandbox reaches only what its marked arguments name": True,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))
