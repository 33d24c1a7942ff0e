"""Turns a model's layers into the cards of its picture."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rlmodel_studio.gui.widgets.wording import counted
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.summary import activation_text
from rlmodel_studio.workflows.wiring import wiring_of

BRANCH_COLORS = {"input": "#64748b", "shared": "#7c5cd6", "policy": "#2f6fde", "value": "#c9661a", "unused": "#98a1ad"}
OUTPUT = "\0"  # Starts the name of an output's card, which is no layer.
_MOST_UNCONNECTED = 60


@dataclass(frozen=True)
class Card:
    """A layer in the picture. One without a `title` is drawn as a pill, and is an input or an output."""

    name: str
    title: str
    text: str
    shape: str
    inputs: Sequence[str]
    color: str
    tip: str = ""


def type_text(model: Model, layer: Layer) -> str:
    activation = activation_text(layer, model.choices)
    return f"{layer.type} · {activation}" if activation else layer.type


def graph_cards(model: Model, with_unused: bool = False) -> list[Card]:
    if model.policy is None:
        return [_card(model, layer, "unused") for layer in model.layers[:_MOST_UNCONNECTED]]
    wiring = wiring_of(model)
    cards = {
        layer.name: _card(model, layer, wiring.branches[layer.name])
        for layer in model.layers
        if with_unused or not layer.unused
    }
    for name, source in wiring.output_sources.items():
        color = BRANCH_COLORS["value" if name == "value" else "policy"]
        cards[OUTPUT + name] = Card(
            OUTPUT + name, "", name, "", [source], color, model.policy.network.outputs[name].meaning
        )
    # A layer that is in use may name an unused one as an input, if the part of it that reads that one is not used.
    return [replace(card, inputs=[name for name in card.inputs if name in cards]) for card in cards.values()]


def _card(model: Model, layer: Layer, branch: str) -> Card:
    shape = "×".join(map(str, layer.output_shape or ()))
    tip = "\n".join(
        [f"{layer.name} ({type_text(model, layer)})", *(f"{role}: {size}" for role, size in layer.weights.items())]
    )
    name = re.sub(r"^encoder\.(?=\w+\.)|(tokenizer\.)?net\.(mlp\.|0\.)", "", layer.name)  # What every module repeats.
    text = f"{name} · {counted(layer.parameters, 'param')}" if layer.parameters else name
    if layer.type == "Input":
        return Card(layer.name, "", f"{layer.name}  {shape}".strip(), "", (), BRANCH_COLORS[branch], tip)
    return Card(layer.name, type_text(model, layer), text, shape, layer.inputs, BRANCH_COLORS[branch], tip)
