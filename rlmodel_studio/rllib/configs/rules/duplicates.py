"""A setting that is given twice in one dict or call, so that one of its values is lost."""

import itertools

from rlmodel_studio.rllib.configs.nodes import ConfigTable, Entry, Scalar, is_known, plain, walk
from rlmodel_studio.rllib.configs.rewrite import combined
from rlmodel_studio.rllib.configs.rules.review import Review
from rlmodel_studio.rllib.configs.settings import Given


def check_duplicates(review: Review) -> None:
    if not review.settings.parent:
        _repeated_names(review)
        _synonyms(review)


def _repeated_names(review: Review) -> None:
    config = review.settings.config
    paths = {config.table: ""}
    for table in walk(config.table):
        if not isinstance(table, ConfigTable):
            continue
        written: dict[tuple[int, str], Entry] = {}
        for entry in table.entries:
            path = paths.get(table, "") + entry.key
            if isinstance(entry.node, ConfigTable):
                paths.setdefault(entry.node, f"{path}.")
            if entry.place and entry.place.siblings and entry.place.key:
                earlier = written.get((entry.place.siblings[0].start, entry.key))
                written[entry.place.siblings[0].start, entry.key] = entry
                if earlier and earlier.place and earlier.place.whole.start < entry.place.whole.start:
                    _duplicate(review, earlier, Given(entry, entry.key, path, entry.key))


def _synonyms(review: Review) -> None:
    """Reports two names of one setting in the same dict or call."""
    for key in review.settings.given:
        for earlier, later in itertools.pairwise(review.settings.all_given[key]):
            one, other = earlier.entry.place, later.entry.place
            if one and other and one.siblings and one.siblings is other.siblings and earlier.name != later.name:
                _synonym(review, earlier, later)


def _synonym(review: Review, earlier: Given, later: Given) -> None:
    both = f"`{earlier.name}` and `{later.name}` are one setting"
    values = plain(earlier.entry.node), plain(later.entry.node)
    if values[0] == values[1] and is_known(values[0]):
        old = next((given for given in (later, earlier) if given.name != given.key), earlier)
        fix, edits = f"Remove `{old.name}`.", review.edit.remove(old.entry)
        review.add("duplicate", later, f"{both}, given twice with the same value.", fix, edits, "warning")
    elif forwarded := next((given for given in (earlier, later) if given.name in review.algorithm.retired), None):
        lost = later if forwarded is earlier else earlier  # RLlib copies the old name's value over the new one's
        value = plain(forwarded.entry.node)
        message = f"{both}, and the old name wins{f', so it is {review.code(value)}' if is_known(value) else ''}."
        fix = f"Remove `{lost.name}`, which leaves the training as it is."
        review.add("duplicate", later, message, fix, review.edit.remove(lost.entry))
    else:
        fix = f"Remove `{earlier.name}`. The value of `{later.name}` then trains, which may be a change."
        review.add(
            "duplicate", later, f"{both}, so one of the two values is lost.", fix, review.edit.remove(earlier.entry)
        )


def _duplicate(review: Review, earlier: Entry, given: Given) -> None:
    edit, later = review.edit, given.entry
    if review.is_swamped:
        review.add("duplicate", given, f"`{given.name}` is given twice.", "Remove one of the two.")
        return
    line = edit.source.place(earlier.place.whole.start)[1] if earlier.place else 0
    same = plain(earlier.node) == plain(later.node) and isinstance(later.node, Scalar)
    fix, edits = f"Remove the one on line {line}, or this one.", edit.remove(earlier)
    if isinstance(earlier.node, ConfigTable) and isinstance(later.node, ConfigTable):
        lost = {e.key: edit.piece(e) for e in earlier.node.live() if not later.node.find(e.key)}
        pieces = {key: piece for key, piece in lost.items() if piece}
        if lost:
            complete = len(pieces) == len(lost) and not earlier.node.open
            fix, edits = "Merge the two into one.", combined(edits, edit.into(later.node, pieces)) if complete else None
    effect = "with the same value" if same else f"and only this later one is kept, so what line {line} gives is lost"
    review.add(
        "duplicate", given, f"`{given.name}` is given twice, {effect}.", fix, edits, "warning" if same else "error"
    )
