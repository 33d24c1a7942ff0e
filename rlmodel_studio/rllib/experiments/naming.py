"""Names a trial by its number and by the settings that set it apart, as in `#3 lr=0.0001 seed=2`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.experiments.hyperparameters import DifferingKeys, Hyperparameter, read_hyperparameters
from rlmodel_studio.rllib.experiments.trials import Trial

_DATE = r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d"
# Tune's folders: with the id of a grid or of a searcher before the number, and up to Ray 0.8 with none.
_FOLDER_NAMES = (
    re.compile(r".*?_(?P<run>[0-9a-f]{5})_(?P<number>\d{5})(?:_|$)"),
    re.compile(r".*?_(?P<run>[0-9a-f]{8})_(?P<number>\d{1,9})_"),
    re.compile(rf".*?_(?P<number>\d{{1,9}})_(?:[^=]*=.*)?(?P<run>{_DATE})"),
)
_MOST_SETTINGS, _LONGEST_VALUE = 4, 24
_MOST_KEYS = 100


def trial_names(trials: Iterable[Trial]) -> dict[str, str]:
    """The name of each trial, by its address. No two have the same. Of several experiments, each gives its name too."""
    names: dict[str, str] = {}
    experiments = by_experiment(trials)
    titles = experiment_titles([siblings[0].experiment for siblings in experiments.values()])
    for experiment, siblings in experiments.items():
        prefix = f"{titles[experiment]} " if len(experiments) > 1 else ""
        namer = TrialNamer(siblings, differing_keys(siblings))
        names |= {str(trial.source): prefix + namer.name(trial) for trial in siblings}
    counts = Counter(names.values())
    return {address: name if counts[name] == 1 else f"{name} ({address})" for address, name in names.items()}


def experiment_titles(experiments: Sequence[Source]) -> dict[str, str]:
    """The name of each experiment by its address; with that of the folder above, where two have the same."""
    counts = Counter(each.name for each in experiments)
    return {
        str(each): f"{each.parent.name}/{each.name}" if counts[each.name] > 1 and each.parent else each.name
        for each in experiments
    }


def by_experiment(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    """The trials by their experiment's address."""
    experiments = defaultdict(list)
    for trial in trials:
        experiments[str(trial.experiment)].append(trial)
    return experiments


class TrialNamer:
    """Names the trials of one experiment, in which the `differing` keys are not the same."""

    def __init__(self, trials: Sequence[Trial], differing: Sequence[str]) -> None:
        self._labels = short_keys(telling_keys(differing, trials)[:_MOST_SETTINGS])
        numbers = [int(parsed["number"]) for trial in trials if (parsed := _parse(trial.source.name))]
        self._has_several_runs = len(set(numbers)) < len(numbers)  # A folder may be used again.

    def name(self, trial: Trial) -> str:
        parsed, values = _parse(trial.source.name), trial.hyperparameters
        number = f"#{int(parsed['number'])}" if parsed else trial.source.name
        settings = [setting_text(label, values[key]) for key, label in self._labels.items() if key in values]
        return " ".join([number, *settings, *([f"({parsed['run']})"] if parsed and self._has_several_runs else [])])


def trial_name_at(folder: Source) -> str:
    """The name of one trial, without a look at the others: Tune's name for its folder tells which settings differ."""
    parsed = _parse(folder.name)
    if parsed is None:
        return folder.name
    values = read_hyperparameters(folder) if "=" in folder.name else {}
    # The folder's name has the values too, but rounded to four decimals.
    in_name = [key for key in values if re.search(rf"(?:\d_|,){re.escape(key.rpartition('/')[2])}=", folder.name)]
    keys = [key for key in in_name if key.rpartition("/")[2] not in in_name or "/" not in key][:_MOST_SETTINGS]
    labels = short_keys(keys)
    return " ".join([f"#{int(parsed['number'])}", *(setting_text(labels[key], values[key]) for key in keys)])


def checkpoint_titles(checkpoints: Iterable[Source]) -> list[str]:
    """A title for each checkpoint: its experiment, trial and folder, or else its folder and the one above it."""
    trial_titles: dict[str, str] = {}

    def title(source: Source) -> str:
        folder = source.parent if source.parent and source.parent.name.startswith("checkpoint_") else source
        above = folder.parent
        if above is None:
            return folder.name
        if above.parent is None or not _parse(above.name):
            return f"{above.name}/{folder.name}".lstrip("/")
        if str(above) not in trial_titles:
            trial_titles[str(above)] = f"{above.parent.name} {trial_name_at(above)}"
        return f"{trial_titles[str(above)]} · {folder.name}"

    return [title(source) for source in checkpoints]


def differing_keys(trials: Iterable[Trial]) -> list[str]:
    """The hyperparameters that are not the same in all of these trials."""
    differing = DifferingKeys()
    for trial in trials:
        differing.add(trial.hyperparameters, is_complete=trial.has_files)
    return differing.keys


def telling_keys(keys: Iterable[str], trials: Sequence[Trial]) -> list[str]:
    """These keys, first those that Tune was told to vary, and the seed after the others of its kind.

    Those that only repeat an earlier one are left out: RLlib copies some settings to other keys.
    """
    folder_names = " ".join(siblings[0].source.name for siblings in by_experiment(trials).values())

    def order(key: str) -> tuple[bool, bool, int, str]:
        is_varied = f"{key.rpartition('/')[2]}=" in folder_names
        return not is_varied, is_seed(key), key.count("/"), key

    first_with: dict[tuple[Hyperparameter, ...], str] = {}
    for key in sorted(keys, key=order)[:_MOST_KEYS]:
        values = tuple(trial.hyperparameters.get(key) for trial in trials)
        # Two numbers that go together are two settings, as in a list of configs. A copy keeps its name.
        first_with.setdefault((key.rpartition("/")[2].removesuffix("_per_learner").strip("_"), *values), key)
    return list(first_with.values())


def is_seed(key: str) -> bool:
    return "seed" in re.split(r"[/_.]", key.lower())


def short_keys(keys: Sequence[str]) -> dict[str, str]:
    """The last part of each nested key, where that is enough to tell it from the others."""
    ends = Counter(key.rpartition("/")[2] for key in keys)
    return {key: key.rpartition("/")[2] if ends[key.rpartition("/")[2]] == 1 else key for key in keys}


def setting_text(key: str, value: Hyperparameter) -> str:
    return f"{key}={value_text(value)}"


def value_text(value: Hyperparameter) -> str:
    """A value in a few characters. A number keeps four significant digits, however small it is."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
    text = " ".join(str(value).replace(", ", ",").split())
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE // 2]}…{text[1 - _LONGEST_VALUE // 2 :]}"


@lru_cache(maxsize=2**12)
def _parse(name: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(name) for pattern in _FOLDER_NAMES)), None)
