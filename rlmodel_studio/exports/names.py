"""The rules for the names that a user gives to inputs and outputs."""

import keyword
import re
from collections.abc import Mapping

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.episodes import DRAWS
from rlmodel_studio.network.graph import Network

# What generated Python uses beside its arguments, and what NumPy and torch take for their own.
_IN_PYTHON = "self file allow_pickle np torch keras len random step sigmoid softmax conv2d W F nn"
_IN_C = (
    "auto bool case catch char const default delete do double enum explicit export extern false float friend goto "
    "inline int long namespace new operator private protected public register restrict short signed sizeof static "
    "struct switch template this throw true typedef typename union unsigned using virtual void volatile NULL"
)
_PATTERN = r"[A-Za-z][A-Za-z0-9_]{0,62}"


def require_new_names(names: Mapping[str, str], network: Network, format_name: str, subject: str) -> None:
    """Raises StudioError unless each key is a port of the network, and the format can give it that name."""
    ports = [*network.inputs, *network.outputs]
    taken = {name.lower() for name in ports}  # TensorFlow's node names ignore case
    states = {*network.initial_state, *map(network.state_output, network.initial_state)}
    reserved = (_IN_C if format_name == "c" else _IN_PYTHON).split()
    for old, new in names.items():
        if old not in ports:
            raise StudioError(subject, f"it has no input or output {old!r}", f"Rename one of: {', '.join(ports)}.")
        if old in states and format_name == "c":
            raise StudioError(subject, f"in C, {old} lies inside the state and has no name", "Do not rename it.")
        if not (isinstance(new, str) and re.fullmatch(_PATTERN, new)):
            fault = "a name is a letter, and then up to 62 letters, digits or underscores"
        elif keyword.iskeyword(new) or new in reserved or new.startswith((DRAWS, "state_in_", "state_out_")):
            fault = "the export's own code needs that name"
        elif new.lower() in taken - {old.lower()}:
            fault = "another input or output has that name"
        else:
            taken.add(new.lower())
            continue
        raise StudioError(subject, f"{old} cannot be renamed to {new!r}: {fault}", "Choose another name.")
