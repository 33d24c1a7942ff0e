"""Works out what feeds what from names, order and widths. Where these allow two readings, it is left unknown."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from rlmodel_studio.files.weights.model import LayerFacts
from rlmodel_studio.network.member_names import Image
from rlmodel_studio.transfer.blocks import Block, Side

_CRITIC = re.compile(r"(?<![a-z])(value|values|critic|vf|qf\d?|baseline)(?![a-z])", re.IGNORECASE)
_ACTOR = re.compile(r"(?<![a-z])(actor|actions?|pi|logits)(?![a-z])", re.IGNORECASE)
_FLATTENS_CHANNELS_LAST = "net.0.cnn."  # the encoder of RLlib's default modules, unlike nn.Flatten
_TAIL = re.compile(r"[._]?\d+$")


def wired(blocks: list[Block], ordered: bool, facts: Mapping[str, LayerFacts]) -> dict[str, Block]:
    blocks = [replace(block, side=_named_side(block.name)) for block in blocks]
    as_saved = _connected(blocks, set(), facts) if ordered else None
    if as_saved is not None and _is_whole(as_saved):
        return as_saved
    # torch saves layers in the order in which they were made, which need not be the one in which they run.
    by_widths = _connected(*_in_running_order(blocks), facts)
    return by_widths if as_saved is None or _is_whole(by_widths) else as_saved


def _is_whole(blocks: Mapping[str, Block]) -> bool:
    return all(block.after is not None for block in blocks.values() if block.kind != "other")


def _connected(blocks: list[Block], doubtful: set[str], facts: Mapping[str, LayerFacts]) -> dict[str, Block]:
    done: dict[str, Block] = {}
    fed: set[str] = set()
    for block in blocks:
        known = facts.get(block.name, LayerFacts())
        after = known.after
        if after is None or not done.keys() >= set(after):
            after = None if block.name in doubtful else _feeder(block, list(done.values()), fed)
        fed.update(after or ())
        block = replace(block, after=after, settings=known.settings)
        if known.channels_first is not None and block.kind != "conv":
            block = replace(block, channels_first=known.channels_first)
        before = [done[name] for name in after or ()]
        if before and all(one.side == "critic" for one in before):
            block = replace(block, side="critic")
        done[block.name] = _with_image(block, done)
    return _with_heads(done, fed)


def _named_side(name: str) -> Side:
    return "critic" if _CRITIC.search(name) else "actor" if _ACTOR.search(name) else ""


def _reads(block: Block, before: Block) -> bool:
    if not before.outputs or (block.kind == "conv" and before.kind in ("dense", "LSTM")):
        return False
    may_flatten = before.kind in ("conv", "norm") and block.kind in ("dense", "LSTM")
    return block.inputs == before.outputs or (may_flatten and block.inputs % before.outputs == 0)


def _feeder(block: Block, earlier: list[Block], fed: set[str]) -> tuple[str, ...] | None:
    if block.kind == "other":
        return None
    fitting = [one for one in earlier if _reads(block, one) and (one.side != "critic" or block.side == "critic")]
    fitting = [one for one in fitting if one.side == block.side == "critic"] or fitting
    if not fitting:
        is_first = not earlier or block.inputs == earlier[0].inputs or block.kind == "conv"
        return () if is_first else None
    roots = [one for one in earlier if one.after == () and one.shapes == block.shapes and one.side != block.side]
    if roots and block.side and all(one.side != block.side for one in fitting):
        return ()  # a second tower, on an observation that happens to be as wide as a layer
    open_ends = [one for one in fitting if one.name not in fed]
    if not open_ends:
        return (fitting[-1].name,)  # a second head
    nearness = {one.name: _shared_scopes(one.name, block.name) for one in open_ends}
    nearest = [name for name, near in nearness.items() if near == max(nearness.values())]
    return (nearest[0],) if len(nearest) == 1 else None


def _shared_scopes(first: str, second: str) -> int:
    pairs = zip(re.split("[./]", first), re.split("[./]", second), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _in_running_order(blocks: list[Block]) -> tuple[list[Block], set[str]]:
    """The layers in the order in which they run.

    Numbers order the layers that share a name, and widths order the rest. Also gives those left in doubt.
    """
    series: dict[str, list[Block]] = {}
    for block in sorted(blocks, key=lambda block: _numbered(block.name)):
        series.setdefault(_TAIL.sub("", block.name), []).append(block)
    # Each kind of output that is still to come, and in which series.
    coming = {(b.kind, b.outputs, b.side): (b, Counter[str]()) for b in blocks}
    for stem, members in series.items():
        for block in members:
            coming[block.kind, block.outputs, block.side][1][stem] += 1

    def waits(name: str) -> bool:
        block = series[name][0]
        return any(
            len(where) > (name in where) and _reads(block, other) and other.side in ("", block.side or other.side)
            for other, where in coming.values()
            if other.side != "critic" or block.side == "critic"
        )

    order: list[Block] = []
    while series:
        if (name := next((name for name in series if not waits(name)), None)) is None:
            rest = sorted((block for members in series.values() for block in members), key=_usual_place)
            return order + rest, {block.name for block in rest}
        order.append(block := series[name].pop(0))
        where = coming[block.kind, block.outputs, block.side][1]
        where -= Counter([name])
        if not series[name]:
            del series[name]
    return order, set()


def _numbered(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _usual_place(block: Block) -> tuple[object, ...]:
    """A layer's sort key.

    For showing layers whose order is unknown: conv1, bn1, conv2, bn2 within each scope, and dense layers last.
    """
    scope, _, leaf = block.name.replace("/", ".").rpartition(".")
    return block.kind == "dense", _numbered(scope), _numbered(leaf)[1:], block.kind == "norm"


def _with_image(block: Block, done: dict[str, Block]) -> Block:
    before = block
    while len(before.after or ()) == 1 and (before is block or before.kind == "norm"):
        before = done[(before.after or ())[0]]
    if block.kind not in ("dense", "LSTM") or before.kind != "conv" or block.inputs % before.outputs:
        return block
    is_first = block.channels_first and _FLATTENS_CHANNELS_LAST not in before.name
    return replace(block, images=(Image(0, block.inputs, before.outputs),), channels_first=is_first)


def _with_heads(blocks: dict[str, Block], fed: set[str]) -> dict[str, Block]:
    """The layers with their sides and heads marked.

    Among several ends, one that is one number wide is the value, and what feeds only it is the critic.
    """
    ends = [block for block in blocks.values() if block.name not in fed and block.kind in ("dense", "conv")]
    narrow = [block for block in ends if block.outputs == 1 and block.side != "actor"]
    has_critic = any(block.side == "critic" for block in blocks.values())
    critic = {narrow[0].name} if len(narrow) == 1 < len(ends) and not has_critic else set()
    for block in reversed(blocks.values()):
        readers = [other.name for other in blocks.values() if block.name in (other.after or ())]
        if readers and critic.issuperset(readers):
            critic.add(block.name)
    heads = {block.name for block in ends}
    return {
        name: replace(block, side="critic" if name in critic else block.side, is_head=name in heads)
        for name, block in blocks.items()
    }
