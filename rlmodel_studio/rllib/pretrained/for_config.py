"""A mapping for the network that a config builds, and the line that puts it into that config."""

import os
from collections.abc import Sequence
from pathlib import Path

from rlmodel_studio.errors import StudioError, without_credentials
from rlmodel_studio.files.output import Output
from rlmodel_studio.policy.provenance import DEFAULT_POLICY
from rlmodel_studio.rllib.config_reports import config_report
from rlmodel_studio.rllib.loading.from_config import GivenEnvironment, config_policy, policy_ids
from rlmodel_studio.rllib.pretrained.earlier_imports import LINE_FILE
from rlmodel_studio.transfer.blocks import Net
from rlmodel_studio.transfer.mapping import FILE_NAME, Mapping
from rlmodel_studio.transfer.nets import chosen_id, policy_net


def config_net(path: Path, policy_id: str | None, environment: GivenEnvironment) -> Net:
    """The layers that a config builds. It is read without running the config, so it has no tensors."""
    report = config_report(path, None)
    if not report.settings:
        raise StudioError(path, "no RLlib config was found in it", "Give the file that makes the config.")
    name = chosen_id(policy_ids(report.settings[0]), policy_id, str(path))
    return policy_net(config_policy(report.settings[0], name, report.release, str(path), environment), {})


def write_start(
    mapping: Mapping,
    output: Output,
    file: str,
    freeze: Sequence[str],
    policy: str | None,
    from_policy: str | None,
    normalizer: str | None = None,
) -> str:
    """Saves the mapping in the output's folder, and returns the line that uses it."""
    mapping.check()
    mapping.frozen(freeze)
    arguments = {
        "mapping": os.path.abspath(output.folder / FILE_NAME),
        "freeze": list(freeze),
        "policy": None if policy == DEFAULT_POLICY else policy,
        "from_policy": from_policy,
        "normalizer": normalizer and without_credentials(normalizer),
    }
    given = "".join(f", {key}={value!r}" for key, value in arguments.items() if value)
    address = without_credentials(file) if "://" in file else os.path.abspath(os.path.expanduser(file))
    line = f"rlmodel_studio.warm_start(config, {address!r}{given})"
    text = f"# After `import rlmodel_studio`, and after every other change to `config`:\n{line}\n"
    output.write({FILE_NAME: mapping.to_json(), LINE_FILE: text.encode()})
    return line
