"""The names that layers and weights have in a model that can be edited, by which they are known when they come back."""

import keyword
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from rlmodel_studio.network.graph import Network, Node

CHANNELS_FIRST = "_chw"  # Ends the name of a layer that reads an image flattened channel by channel.
FIXED = "fixed_"  # Starts the name of a tensor that is not learnt.
_TORCH_MEMBERS = "apply type float double half to cpu cuda train eval forward training modules children buffers"


class Image(NamedTuple):
    """The rows of a kernel that read a flattened image."""

    start: int
    size: int
    channels: int


def member_name(role: str) -> str:
    """A role such as `actor/0` as an identifier that no keyword and no member of a torch module has."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", role).strip("_")
    is_free = name[:1].isalpha() and not keyword.iskeyword(name) and name not in _TORCH_MEMBERS.split()
    return name if is_free else f"layer_{name}"


def flattened_images(network: Network, node: Node, start: int = 0) -> Iterator[tuple[Image, bool]]:
    """The flattened images within this vector, each with whether its channels come first."""
    inputs = [network.nodes[index] for index in node.inputs]
    if node.op == "concat" and len(node.shape) == 2:
        for part in inputs:
            yield from flattened_images(network, part, start)
            start += part.shape[-1]
    elif node.op == "reshape" and len(inputs[0].shape) == 4:
        is_first = inputs[0].op == "transpose"
        yield Image(start, math.prod(node.shape[1:]), inputs[0].shape[1 if is_first else 3]), is_first
    elif node.op in ("reshape", "cast"):
        yield from flattened_images(network, inputs[0], start)
