"""Tells the files that Ray writes into a checkpoint from all others, by their paths inside it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

_STATE = r"\.(?:pkl|pt|msgpa?ck)"
_COMPONENT = rf"(?:state{_STATE}|class_and_ctor_args\.pkl|metadata\.json)"
_TENSORFLOW = r"(?:checkpoint|module_state\.(?:index|data-\d+-of-\d+))"
_MODULE = (
    rf"(?:module_state{_STATE}|class_and_ctor_args\.pkl|(?:rl_module_)?metadata\.json"
    rf"|module_state_dir/(?:module_state{_STATE}|{_TENSORFLOW}))"
)
_CONNECTOR = (
    rf"(?:env_to_module|module_to_env|learner)_connector/(?:_?[A-Z]\w*/)?{_COMPONENT}"  # Some releases save each piece.
)
_MODULES = rf"(?:rl_module|module_state)/(?:[^/]+/)?{_MODULE}"
_LEARNER = (
    rf"(?:{_COMPONENT}|{_CONNECTOR}|{_MODULES}|learner_state\.json"
    r"|optimizer_state/[^/]+(?:_optimizer\.pt|_hparams\.json|_state\.txt))"
)
_NUMBERED = re.compile(r"checkpoint-(\d{1,15})(\.tune_metadata|\.extra_data|\.agent_state)?")
_OWN = re.compile(
    "|".join(
        (
            rf"algorithm_state{_STATE}|rllib_checkpoint\.json|\.is_checkpoint|\.tune_metadata|\.metadata\.(?:pkl|json)",
            _NUMBERED.pattern,
            rf"(?:policies/[^/]+/)?(?:policy_state{_STATE}|rllib_checkpoint\.json)",
            rf"(?:(?:eval_)?env_runner/)?(?:{_COMPONENT}|{_CONNECTOR}|{_MODULES})",
            rf"learner_group/{_COMPONENT}|(?:learner_group/)?learner/{_LEARNER}",
            _MODULE,
            r"env_wrappers\.json",  # our WrapperCallback's
        )
    )
)
_FOLDERS = frozenset(("policies", "learner", "learner_group", "env_runner", "eval_env_runner"))
_OF_ONE_MODULE = re.compile(rf"[^/]+/{_MODULE}")
_WEIGHTS = re.compile(rf"(?:policy|module)_state(?:{_STATE}|\.data-.*)|checkpoint-\d+(?:\.extra_data|\.agent_state)?")


def foreign_files(paths: Collection[str]) -> list[str]:
    """Those among a checkpoint's files that Ray did not write there. The paths are relative, with `/`."""
    # Modules that were saved by themselves have a folder each, at the top.
    is_modules = not any(path.startswith("algorithm_state.") for path in paths) and any(
        path == "rl_module_metadata.json" or path.startswith("module_state.") for path in paths
    )
    return [path for path in paths if not (_OWN.fullmatch(path) or (is_modules and _OF_ONE_MODULE.fullmatch(path)))]


def own_folders(names: Collection[str]) -> Collection[str]:
    """The entries of a checkpoint's folder that may be folders of its own. A lone file may lie anywhere."""
    if any(name.startswith("algorithm_state.") for name in names):
        return _FOLDERS
    return () if any(name.startswith(("policy_state.", "checkpoint-")) for name in names) else names


def holds_weights(name: str) -> bool:
    return _WEIGHTS.fullmatch(name) is not None


def single_files(names: Iterable[str]) -> dict[int, list[str]]:
    """The files of each one-file checkpoint among these names, by iteration. The one with the weights is first."""
    found = defaultdict(list)
    for name in sorted(names, key=lambda name: (name.endswith(".tune_metadata"), name)):
        if numbered := _NUMBERED.fullmatch(name):
            found[int(numbered[1])].append(name)
    return {number: files for number, files in sorted(found.items()) if holds_weights(files[0])}
