"""Turns the options of an export into the network that its files hold, or refuses them."""

from dataclasses import replace

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.c.names import require_prefix
from rlmodel_studio.exports.formats import FORMATS, format_named
from rlmodel_studio.exports.names import require_new_names
from rlmodel_studio.exports.options import DEFAULT_FORMAT, ExportOptions
from rlmodel_studio.exports.ports import Interface
from rlmodel_studio.exports.targets.table import target_named
from rlmodel_studio.network.graph import Network, ShapeError
from rlmodel_studio.network.narrowing import without_doubles
from rlmodel_studio.network.renaming import renamed
from rlmodel_studio.network.safety import noise_kinds, with_noise_inputs, with_valid_output
from rlmodel_studio.policy.policy import Policy


def settled(options: ExportOptions) -> ExportOptions:
    """The options with what they imply. Raises StudioError for any that no policy can be exported with."""
    format_named(options.format)
    target = target_named(options.target)
    if target.format and options.format not in (DEFAULT_FORMAT, target.format):
        cause = f"it takes {FORMATS[target.format].title}, and not {FORMATS[options.format].title}"
        raise StudioError(target.title, cause, "Leave the format out; the target chooses it.")
    options = replace(options, format=target.format or options.format, sample=options.sample or options.noise_input)
    form = FORMATS[options.format]
    if options.precision not in form.precisions:
        able = [name for name, other in FORMATS.items() if options.precision in other.precisions]
        next_step = f"Choose one of the formats {', '.join(able)}." if able else "Use float32, float16 or int8."
        raise StudioError(form.title, f"it cannot be written in the precision {options.precision!r}", next_step)
    if options.name is not None and options.format != "c":
        advice = ("Leave the name out, or export with ", remedies.exporting_as("c"), ".")
        raise StudioError(form.title, "a name is the prefix of generated C, and this format has none", advice)
    if options.name is not None:
        require_prefix(options.name)
    return target.settled(options)


def traced_network(policy: Policy, options: ExportOptions) -> Network:
    """The network whose answers the export must give. Its ports have their usual names and dtypes."""
    network = policy.trace(target_named(options.target).trace_options(options))
    network.require_runtime(options.format, f"{policy.subject}, as {FORMATS[options.format].title}")
    if not options.noise_input:
        return network
    try:
        return with_noise_inputs(network)
    except ShapeError as error:
        raise StudioError(policy.subject, f"its noise cannot be an input: {error}", "Let it draw its own.") from error


def interface_of(policy: Policy, traced: Network, options: ExportOptions) -> Interface:
    """The traced network with the inputs and outputs that the options ask for."""
    network, target = traced, target_named(options.target)
    doubles = [name for name, port in network.inputs.items() if port.dtype == np.float64]
    notes: tuple[str, ...] = ()
    if options.float32:
        network = without_doubles(network)
        if doubles:
            notes = (f"{', '.join(doubles)} had float64, and now takes float32, which keeps about 7 digits.",)
    wiring = {name: {"distribution": kind} for name, kind in noise_kinds(network).items()}
    interface = target.retyped(Interface(network, wiring, notes))
    if options.valid:  # only now is it known which inputs are floats
        interface = replace(interface, network=with_valid_output(interface.network))
    return _with_new_names(target.adapted(interface, policy, options), policy, options)


def _with_new_names(interface: Interface, policy: Policy, options: ExportOptions) -> Interface:
    names = {old: new for old, new in options.rename.items() if old != new}
    require_new_names(names, interface.network, options.format, policy.subject)
    wiring = {names.get(name, name): entry for name, entry in interface.wiring.items()}
    wiring |= {new: {"stands_for": old, **wiring.get(new, {})} for old, new in names.items()}
    return replace(interface, network=renamed(interface.network, names), wiring=wiring)
