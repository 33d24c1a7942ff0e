"""What a user should know of a mapping: what is loaded and what is left, what is converted, and what may be wrong."""

from collections.abc import Iterator
from typing import Any

from rlmodel_studio.policy.tensor_names import side_use
from rlmodel_studio.spaces.model import Box
from rlmodel_studio.transfer.blocks import Block, reorders_image
from rlmodel_studio.transfer.mapping import Mapping
from rlmodel_studio.transfer.matching import LayerMatch

# TensorFlow's function and torch's class have different slopes.
_SPELLINGS = {"silu": "swish", "learned_swish": "swish", "leaky_relu": "leaky_relu 0.2", "leakyrelu": "leaky_relu 0.01"}


def counts(mapping: Mapping) -> dict[str, int]:
    loaded, blocks = [target for _, target in mapping.pairs], mapping.target.blocks.values()
    parameters = sum(block.parameters for block in loaded)
    return {
        "layers_loaded": len(loaded),
        "layers_left": len(blocks) - len(loaded),
        "parameters_loaded": parameters,
        "parameters_left": sum(block.parameters for block in blocks) - parameters,
        "source_layers_unused": len(mapping.unused),
    }


def tally(mapping: Mapping) -> str:
    text = (
        "Layers loaded: {layers_loaded} ({parameters_loaded:,} parameters). "
        "Left as they are: {layers_left} ({parameters_left:,} parameters)."
    ).format(**counts(mapping))
    names = [block.name for block in mapping.unused]
    more = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return text + (f" Unused in the source: {', '.join(names[:6])}{more}." if names else "")


def remark(mapping: Mapping, name: str) -> str:
    """Why a row is as it is, and what changes on the way."""
    row, target = mapping.rows[name], mapping.target.blocks[name]
    if row.source is None:
        return "ambiguous" if row.options else "skipped" if row.reason else "no match"
    source = mapping.source.blocks[row.source]
    layouts = {block.bindings["kernel"].layout == "same" for block in (source, target) if "kernel" in block.bindings}
    changes = {
        "axes reordered": len(layouts) > 1,
        f"{source.kind} as {target.kind}": source.kind != target.kind,
        "flatten order changed": bool(reorders_image(source, target)),
        "two biases added": "recurrent_bias" in source.shapes.keys() - target.shapes.keys(),
        "bias set to zero": "bias" in target.shapes.keys() - source.shapes.keys(),
    }
    reason = {"chosen": "chosen", "saved": "as saved", "copy": "as the actor"}.get(row.reason, f"by {row.reason}")
    return ", ".join([reason, *(change for change, applies in changes.items() if applies)])


def warnings(mapping: Mapping) -> list[str]:
    source, target = mapping.source, mapping.target
    found = [text for pair in mapping.pairs for text in _of_pair(mapping, *pair)]
    found += _of_heads(mapping)
    hidden = [(s, t) for s, t in mapping.pairs if t.kind in ("dense", "conv") and not t.is_head]
    if any("activation" not in s.settings for s, _ in hidden):
        used = sorted({t.settings["activation"] for _, t in hidden if "activation" in t.settings})
        known = f"The target uses {' and '.join(used)}: check" if used else "Check"
        found.append(f"The source does not record its activations. {known} that it was trained with the same.")
    elif any("activation" not in t.settings for _, t in hidden):
        used = sorted({s.settings["activation"] for s, _ in hidden})
        found.append(f"The target's activations are in its code. Check that they are the source's: {', '.join(used)}.")
    unknown = {key for s, t in mapping.pairs if s.kind == t.kind for key in t.settings.keys() - s.settings.keys()}
    if keys := " and ".join(key for key in ("strides", "padding", "epsilon") if key in unknown):
        found.append(f"The source does not record its layers' {keys}. Check that the target has the same.")
    if norms := [_called(b.name) for b in mapping.unused if b.kind == "norm" or "normalization" in b.name]:
        found.append(f"The source normalises with {', '.join(norms[:3])}, which is not carried over.")
    kernels = {block.bindings["kernel"].stored for _, block in mapping.pairs if "kernel" in block.bindings}
    for name, original in target.copies.items() if not target.recognised else ():
        if original in kernels and not side_use(name):
            found.append(f"{name} is taken for a copy of {original}, so that layer gets the same weights.")
    if source.filtered and not source.suits_filter:
        found.append("The source read its observations through a MeanStdFilter, whose statistics are not carried over.")
    elif target.filtered and not source.suits_filter:
        found.append("The target normalises observations with a MeanStdFilter; the source may expect them raw.")
    return list(dict.fromkeys([*found, *source.notes]))


def _called(name: str) -> str:
    """A layer's name as a sentence can use it.

    torch's Sequential only numbers its layers, and a bare number reads badly in a sentence.
    """
    return f"layer {name}" if name[:1].isdigit() else name


def _of_pair(mapping: Mapping, source: Block, target: Block) -> Iterator[str]:
    for key, used in target.settings.items():
        trained, used = (_SPELLINGS.get(value, value) for value in (source.settings.get(key, used), used))
        is_logits = target.is_head and trained == "softmax"  # the action distribution applies it
        if trained != used and not is_logits:
            yield f"{_called(source.name)} was trained with {key} {trained}, but {target.name} has {used}."
    if source.after is not None and target.after is not None and source.kind != "other":
        if left := [name for name in target.after if mapping.rows[name].source is None]:
            yield f"{target.name} is loaded, but {left[0]}, which feeds it, is not."
        elif {mapping.rows[name].source for name in target.after} != set(source.after):
            reads = [" and ".join(map(_called, block.after or ["the observation"])) for block in (source, target)]
            yield f"{_called(source.name)} was trained on {reads[0]}, but {target.name} reads {reads[1]}."
    is_assumed = source.channels_first and not mapping.source.recognised
    if is_assumed and any(image.size > image.channels for image in source.images):
        yield f"{_called(source.name)} is taken to read an image flattened channels first, as nn.Flatten does."


def _of_heads(mapping: Mapping) -> Iterator[str]:
    space, trained_for = mapping.target.action_space, mapping.source.action_space
    needs = f"the action space {space}" if space else "the action space"
    spare = [block for block in mapping.unused if block.is_head and block.side not in ("critic", "idle")]
    for name, head in mapping.target.blocks.items():
        if not head.is_head or head.side in ("critic", "idle"):
            continue
        if (chosen := mapping.rows[name].source) is None:
            alike = [block for block in spare if block.inputs == head.inputs]
            if other := next((block for block in alike if block.outputs != head.outputs), None):
                is_half = isinstance(space, Box) and 2 * other.outputs == head.outputs
                yield (
                    f"{_called(other.name)} has {other.outputs} outputs, but {name} needs {head.outputs} for {needs}, "
                    f"so the head keeps its own weights.{' With free_log_std it would fit.' if is_half else ''}"
                )
            elif alike and mapping.rows[name] == LayerMatch():
                yield f"{_called(alike[0].name)} fits {name}, but seems to read another layer. If not, choose it."
        elif space and trained_for and space != trained_for:
            yield f"{_called(chosen)} was trained for the actions {trained_for}, but {name} serves {needs}."
        elif isinstance(space, Box) and not trained_for and head.outputs == 2 * space.low.size:
            yield f"For {needs}, the outputs of {_called(chosen)} will be read as means and then log deviations."


def report(mapping: Mapping, notes: list[str]) -> dict[str, Any]:
    """The mapping as data for JSON. `notes` are further warnings."""
    layers = [
        {"target": name, "source": row.source, "remark": remark(mapping, name), "options": list(row.options)}
        for name, row in mapping.rows.items()
    ]
    return {"layers": layers, **counts(mapping), "warnings": [*warnings(mapping), *notes]}


def table(mapping: Mapping) -> str:
    rows = [("Source", "Target", "Match")]
    for name, row in mapping.rows.items():
        source = (
            f"{row.source} ({mapping.source.blocks[row.source].about})" if row.source else "?" if row.options else "-"
        )
        rows.append((source, f"{name} ({mapping.target.blocks[name].about})", remark(mapping, name)))
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join([*(f"{a:<{first}}  {b:<{second}}  {c}" for a, b, c in rows), tally(mapping)])
