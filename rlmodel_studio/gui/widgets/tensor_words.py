"""A tensor's name and shape, as every tab shows them."""

from rlmodel_studio.policy.model import Weight


def tensor_title(weight: Weight) -> str:
    name = f"{weight.layer.name} · {weight.kind}" if weight.layer and weight.role else weight.name
    return name if weight.use == "live" else f"{name} ({weight.use})"


def shape_text(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape)) or "1"
