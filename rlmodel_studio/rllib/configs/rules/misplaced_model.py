"""A `model` block that RLlib does not read, so that the default network trains."""

from rlmodel_studio.rllib.configs.nodes import ConfigTable, Entry, plain
from rlmodel_studio.rllib.configs.rewrite import Edits, Piece, combined
from rlmodel_studio.rllib.configs.rules.review import Review
from rlmodel_studio.rllib.configs.settings import Given
from rlmodel_studio.rllib.releases.renames import model_family

CUSTOM_KEYS = ("custom_model", "custom_model_config", "custom_options", "custom_action_dist")
_WRONG_NETWORK = "the default network would train"


def report_misplaced_model(review: Review, given: Given) -> bool:
    """Reports `model`, or one of the custom model's keys, where it does not belong."""
    settings, name = review.settings, given.name
    if name not in ("model", *CUSTOM_KEYS) or settings.custom:
        return False
    block = next((stray for stray in settings.strays if stray.name == "model"), None)
    loose = [stray.entry for stray in settings.strays if stray.name in CUSTOM_KEYS]
    is_custom = bool(loose) or bool(block and _is_custom(block.entry))
    inside = given.path.endswith(f"multiagent.{name}")
    if given.entry.by_setter or (review.release.strict and (not inside or review.release.number >= (1, 13))):
        reaction, link = f"{review.ray} raises here", "and where it is accepted"
    else:
        reaction, link = "RLlib drops it without a word", "so"
    if name == "model":
        where = "a multi-agent setting" if inside else f"an argument of .{given.entry.way}()"
        message = f"`model` is not {where}: {reaction}, {link} {_WRONG_NETWORK}."
        fix = "Move `model` to the top level" if not given.entry.by_setter else f"Use {review.how_to_set('model')}"
        fix += f", with {' and '.join(entry.key for entry in loose)} inside it" if loose else ""
    else:
        message = f"`{name}` is read only inside the top-level `model`: {reaction}"
        message += f", so {_WRONG_NETWORK}." if name == "custom_model" else ", so the model never gets it."
        fix = f"Move it into the top-level `model`{', beside custom_model' if name != 'custom_model' else ''}"
    if settings.likely_stack == "new" and is_custom:
        fix += f", and {advice_for_custom_model(review)}"
        message += " Moving it is not enough: the new API stack does not run a custom_model."
        edits = _to_top_level(review, block, loose, review.old_stack_switch) if can_switch(review) else None
    elif settings.reads_model_config and block:
        message += " Moving it to the top level is not enough: the new API stack does not read `model` at all."
        fix, edits = f"Give its keys as {review.how_to_set('model_config', '{...}')}", as_model_config(review, block)
    else:
        edits = _to_top_level(review, block, loose, {})
    review.add("misplaced", given, message, f"{fix}.", edits)
    return True


def _is_custom(model: Entry) -> bool:
    return isinstance(model.node, ConfigTable) and any(
        e.key in CUSTOM_KEYS and plain(e.node) for e in model.node.entries
    )


def advice_for_custom_model(review: Review) -> str:
    module = review.how_to_set("rl_module_spec", "RLModuleSpec(module_class=...)")
    return f"{review.how_to_use_old_stack}; or rewrite the model as an RLModule and give it as {module}"


def can_switch(review: Review) -> bool:
    """Whether the flags alone make this a working old-stack config."""
    settings = review.settings
    new_only = ("model_config", "rl_module_spec", "env_to_module_connector", "train_batch_size_per_learner")
    has_buffer = "replay_buffer_config" in settings.defaults  # the old stack needs another type of buffer
    return not (settings.parent or has_buffer or any(map(settings.find, (*new_only, *review.old_stack_switch))))


def _to_top_level(review: Review, block: Given | None, loose: list[Entry], also: dict[str, object]) -> Edits:
    settings, edit = review.settings, review.edit
    moved = (*([block.entry] if block else []), *loose)
    switch: dict[str, Piece | None] = {key: edit.new(value) for key, value in also.items()}
    table = block.entry.node if block else ConfigTable()
    if block and "model" not in settings.given:
        pieces = {entry.key: piece for entry in loose if (piece := edit.piece(entry))}
        inner = edit.into(table, pieces) if loose else []
        if inner is None or len(pieces) < len(loose):
            return None
        moving = edit.move(settings, {"model": edit.piece(block.entry, inner)} | switch, moved)
        return combined(moving, edit.outside(block.entry, inner))
    if not isinstance(table, ConfigTable) or table.open:
        return None
    return edit.move(settings, {f"model.{e.key}": edit.piece(e) for e in (*table.live(), *loose)} | switch, moved)


def as_model_config(review: Review, model: Given) -> Edits:
    """Moves an old-stack `model` to where the new stack reads it, under the new stack's names."""
    settings, edit, table = review.settings, review.edit, model.entry.node
    known = settings.module_defaults
    if not isinstance(table, ConfigTable) or table.open or settings.parent:
        return None
    names = {e: next((key for key in (e.key, *model_family(e.key)) if key in known), "") for e in table.live()}
    if not all(names.values()):
        return None
    if settings.find("model_config"):
        paths = {f"model_config.{name}": edit.piece(entry) for entry, name in names.items()}
        return edit.move(settings, paths, (model.entry,))
    inner = combined(*(edit.rename(entry, name) for entry, name in names.items() if name != entry.key))
    moving = edit.move(settings, {"model_config": edit.piece(model.entry, inner)}, (model.entry,))
    return combined(moving, edit.outside(model.entry, inner))
