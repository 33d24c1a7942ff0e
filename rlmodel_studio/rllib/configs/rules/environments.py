"""Names that lead nowhere: a gymnasium id that is retired, misspelt or for one agent, and a custom model's."""

import re

from rlmodel_studio.rllib.configs.families import known_environments
from rlmodel_studio.rllib.configs.rules.review import Review, closest

# The first Ray release whose gym or gymnasium no longer has these ids.
_RETIRED = {
    (1, 0): r"Acrobot-v0|Taxi-v[12]|BipedalWalker(Hardcore)?-v2",
    (1, 13): r"(Pendulum|FrozenLake|FrozenLake8x8|Blackjack)-v0",
    (2, 3): r"CarRacing-v[01]",
    (2, 40): r"LunarLander(Continuous)?-v2|CarRacing-v2",
    (2, 61): r"CliffWalking-v0",
}
_ID = re.compile(r"(\w+)-v(\d{1,3})")


def check_environment(review: Review) -> None:
    settings = review.settings
    if not settings.parent and not settings.config.given.name:
        _environment_id(review)
    _custom_model(review)


def _is_retired(review: Review, name: str) -> bool:
    return any(review.release.number >= since and re.fullmatch(ids, name) for since, ids in _RETIRED.items())


def _environment_id(review: Review) -> None:
    settings = review.settings
    given, name = settings.find("env"), settings.value("env")
    parts = _ID.fullmatch(name) if isinstance(name, str) else None
    if not given or not parts or f"env.{name}" in settings.config.names_read:
        return
    versions = [known for known in known_environments() if known.lower().startswith(f"{parts[1].lower()}-v")]
    current = [known for known in versions if not _is_retired(review, known)]
    if _is_retired(review, name) and current:
        message = f"The gym of {review.ray} has retired {name}; RLlib raises when it makes the environment."
        fix = f"Write {current[0]}. Its rules may differ a little, so returns are not comparable."
        review.add("removed", given, message, fix, review.edit.set_value(given.entry, current[0]))
    elif current and name not in versions and _registers_no_more(review, "env"):
        is_misspelt = not current[0].startswith(parts[1])
        if is_misspelt or name > current[-1]:
            meant = next((known for known in current if known.lower() == name.lower()), current[-1])
            message = f"Nothing registers an environment {name}; RLlib raises when it makes the environment."
            review.add("value", given, message, f"Write {meant}.", review.edit.set_value(given.entry, meant))
    elif name in current and _registers_no_more(review, "env"):
        _lone_agent(review, name)


def _lone_agent(review: Review, name: str) -> None:
    settings = review.settings
    given, is_multi_agent = settings.find("policies"), list(settings.policies or ()) not in ([], ["default_policy"])
    if given and is_multi_agent and settings.stack == "new" and review.release.number >= (2, 40):
        message = f"{name} has one agent, and policies of your own need a MultiAgentEnv; RLlib raises at the start."
        fix = "Remove the policies, or register the environment that make_multi_agent makes of it."
        review.add("conflict", given, message, fix)


def _registers_no_more(review: Review, kind: str) -> bool:
    """Whether all that is registered before this config trains is in sight."""
    names = review.settings.config.names_read
    return "script" in names and f"{kind}.?" not in names


def _custom_model(review: Review) -> None:
    names = review.settings.config.names_read
    registered = [name.removeprefix("model.") for name in names if name.startswith("model.")]
    # A script that neither registers a model nor trains by itself may be only a part of the program.
    if (
        review.settings.stack != "old"
        or not _registers_no_more(review, "model")
        or not (registered or "train" in names)
    ):
        return
    for scope in review.model_scopes():
        given, name = scope.find("custom_model"), scope.value("custom_model")
        if given and isinstance(name, str) and re.fullmatch(r"[\w-]+", name) and name not in registered:
            meant = closest(name, registered, 0.6)
            fix = f"Write {review.code(meant)}." if meant else "Register it with ModelCatalog.register_custom_model."
            edits = review.edit.set_value(given.entry, meant) if meant else None
            review.add("value", given, f"No model is registered as {name!r}; RLlib raises at the start.", fix, edits)
