"""The spaces that a config's environment has, as text, where they can be known."""

from rlmodel_studio.config.script.read import space_text
from rlmodel_studio.config.settings import Settings, spec_part


def space_texts(settings: Settings, policy_id: str) -> tuple[str | None, str | None]:
    """From the policy's spec, the config itself, an environment class in the script, or a known environment's name."""
    spec = (settings.policies or {}).get(policy_id)
    texts: list[str | None] = []
    for index, key in enumerate(("observation_space", "action_space")):
        given = settings.find(key)
        for node in (spec_part(spec, index + 1, key), given.entry.node if given else None):
            if node and getattr(node, "value", True) is not None:
                texts.append(space_text(node))
                break
        else:
            texts.append(settings.config.spaces[index] or _known(settings, index))
    return texts[0], texts[1]


def _known(settings: Settings, index: int) -> str | None:
    from rlmodel_studio.spaces.known import known_environments  # loads NumPy, which most checks do without

    env = settings.value("env")
    if not isinstance(env, str) or f"env.{env}" in settings.config.names_read:
        return None
    spaces = known_environments().get(env)
    return spaces[index] if spaces else None
