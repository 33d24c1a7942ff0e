"""Edits a TensorFlow Learner's files: its module, which is a TensorFlow checkpoint, and its optimizer's variables."""

from collections.abc import Mapping

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.records import DamagedData
from rlmodel_studio.rllib.checkpoints.tf_bundle import Variable, blocks, checksum, message_fields, variables

_CONTENT = 4  # field of TensorProto
_SEPARATOR = b"tensor: "  # RLlib's, between an optimizer's variables


def with_weights(index: bytes, data: bytes, old: Mapping[str, Array], new: Mapping[str, Array]) -> tuple[bytes, bytes]:
    """The checkpoint's two files. `old` and `new` are named as the policy's tensors are."""
    found = list(variables(index))
    if not new.keys() <= {variable.path for variable in found}:
        new = _by_path(found, data, old, new)
    new_index, new_data = bytearray(index), bytearray(data)
    for variable in found:
        if variable.path in new:
            content = new[variable.path].tobytes()
            new_data[variable.values], new_index[variable.checksum] = content, checksum(content)
    for block in blocks(index):  # each is followed by a byte that says it is not compressed, and by a checksum
        new_index[block.stop + 1 : block.stop + 5] = checksum(new_index[block.start : block.stop + 1])
    return bytes(new_index), bytes(new_data)


def without_moments(optimizer: bytes) -> bytes:
    """The optimizer's state, with the step count and the moments at zero again."""
    tensors = [bytearray(part) for part in optimizer.split(_SEPARATOR)]
    for tensor in tensors:
        if content := dict(message_fields(tensor, slice(0, len(tensor)))).get(_CONTENT):
            tensor[content] = bytes(len(tensor[content]))
    return _SEPARATOR.join(tensors)


def _by_path(
    found: list[Variable], data: bytes, old: Mapping[str, Array], new: Mapping[str, Array]
) -> dict[str, Array]:
    """The new weights by their attribute paths.

    A Policy keeps the same weights in a list with no names, so each is known by the value that it had.
    """
    names, places, layers = list(old), dict[bytes, list[int]](), dict[str, list[Variable]]()
    for place, tensor in enumerate(old.values()):
        places.setdefault(tensor.tobytes(), []).append(place)
    for variable in found:
        layers.setdefault(variable.path.rpartition("/")[0], []).append(variable)
    by_path, missing = {}, set(new)
    for layer in layers.values():
        # Biases may all be zero, so a layer goes by its kernel, which the list has first among its tensors.
        first = next((variable for variable in layer if variable.path.endswith(("/kernel", "/gamma"))), None)
        for variable in layer:
            alike, starts = (places.get(data[one.values], []) for one in (variable, first or variable))
            own = {names[min(later)] for start in starts if (later := [place for place in alike if place >= start])}
            if len({new.get(name, old[name]).tobytes() for name in own}) > 1:
                raise DamagedData("two of the Learner's layers hold equal values, and cannot be told apart")
            if changed := own & new.keys():
                by_path[variable.path] = new[changed.pop()]
            missing -= own
    if missing:
        raise DamagedData("the Learner's weights are not those of the policy")
    return by_path
