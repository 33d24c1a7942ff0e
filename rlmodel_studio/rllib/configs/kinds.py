"""Tells a config file from the other files that people drop, by its name alone."""

import re
from pathlib import Path
from typing import Literal

Language = Literal["python", "yaml", "json"]

LANGUAGES: dict[str, Language] = {".py": "python", ".yaml": "yaml", ".yml": "yaml", ".json": "json"}

# The JSON files that RLlib and Tune write, other than params.json, belong to a checkpoint or an experiment.
_WRITTEN_BY_RAY = re.compile(
    r"(rllib_checkpoint|(rl_module_)?metadata|result|learner_state|(experiment_state|basic-variant-state).*)\.json"
)


def is_config_file(path: Path) -> bool:
    """Whether `path` is a script, YAML or JSON file to open as a config, rather than part of a checkpoint."""
    return path.suffix.lower() in LANGUAGES and not _WRITTEN_BY_RAY.fullmatch(path.name) and not path.is_dir()
