"""Proposes which source layer goes into which target layer: by role, by name, by order, and last by shape alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from rlmodel_studio.transfer.blocks import Block, Net, fits
from rlmodel_studio.transfer.grouping import split_name

# Names that a framework hands out say nothing of what a layer does.
_GENERATED = re.compile(r"(dense|conv2d|lstm|arrays?|layers?(?=[._]))?[-_. \d]*")
_LOOK_AHEAD = 30


@dataclass(frozen=True)
class LayerMatch:
    """What one target layer takes, and why."""

    source: str | None = None
    reason: str = ""  # how it was matched; empty while nobody has decided
    options: tuple[str, ...] = ()  # the sources to ask about


def proposed(
    source: Net, target: Net, decided: Mapping[str, LayerMatch], copy_to_critic: bool = False
) -> dict[str, LayerMatch]:
    """A row for each target layer. With `copy_to_critic`, only the critic is filled, from the actor's sources."""
    matcher = _Matcher(source, target, decided)
    if copy_to_critic:
        matcher.copy_to_critic()
    else:
        matcher.by_identity()
        matcher.by_order()
        matcher.by_shape()
    return {name: matcher.rows.get(name, LayerMatch()) for name in target.blocks}


class _Matcher:
    """Proposes a mapping, by one rule after another."""

    def __init__(self, source: Net, target: Net, decided: Mapping[str, LayerMatch]) -> None:
        self.source, self.target, self.rows = source, target, dict(decided)
        self.held: set[str] = set()  # sources that wait for an answer, or follow one that does
        self.reach = cache(self._reach)

    def spare(self) -> list[Block]:
        used = {row.source for row in self.rows.values()} | self.held
        return [block for block in self.source.blocks.values() if block.name not in used]

    def vacant(self) -> list[Block]:
        return [block for block in self.target.blocks.values() if block.name not in self.rows]

    def loaded(self, name: str) -> str | None:
        return self.rows.get(name, LayerMatch()).source

    def ask(self, sources: list[Block], targets: list[Block]) -> None:
        for target in targets:
            self.rows[target.name] = LayerMatch(options=tuple(block.name for block in sources if fits(block, target)))
        self.held.update(block.name for block in sources)
        for block in self.source.blocks.values():
            if self.held.intersection(block.after or ()):
                self.held.add(block.name)

    def by_identity(self) -> None:
        own = self.source.blocks
        is_a_part = all(name in self.target.blocks and fits(own[name], self.target.blocks[name]) for name in own)
        trusts_any_name = is_a_part and not self.target.recognised
        for target in self.vacant():
            fitting = [block for block in self.spare() if fits(block, target)]
            if self.target.recognised:
                fitting = [b for b in fitting if self._at_one_depth(b, target) is not False and self._agrees(b, target)]
            by_role = [block for block in fitting if block.role and block.role == target.role]
            by_name = [block for block in fitting if trusts_any_name or not _GENERATED.fullmatch(block.name)]
            by_name = [block for block in by_name if not (block.role and target.role)]
            exact = [block for block in by_name if block.name in (target.name, _stored_layer(target))]
            found = by_role or exact or [block for block in by_name if self._is_same_end(block, target)]
            if len(found) == 1:
                self.rows[target.name] = LayerMatch(found[0].name, "role" if by_role else "name")
        self._share_trunk()

    def _is_same_end(self, source: Block, target: Block) -> bool:
        """Whether one name is the other inside a wrapper, as `backbone.fc1` is `fc1`, and no other target's is."""

        def ends_alike(other: Block) -> bool:
            short, long = sorted((source.name, other.name), key=len)
            return long.endswith((f".{short}", f"/{short}")) and not _GENERATED.fullmatch(short)

        return ends_alike(target) and sum(map(ends_alike, self.target.blocks.values())) == 1

    def by_order(self) -> None:
        for block in self.spare():
            if block.name in self.held or block.after is None or block not in self.spare():
                continue
            targets = [target for target in self.vacant() if self._continues(block, target) and _suits(block, target)]
            own_side = [target for target in targets if self._is_own_side(block, target)]
            if not own_side and not (targets and self._leads_to_one_number(block)):
                continue
            reach = {target.name: self.reach(block.name, target.name, _LOOK_AHEAD) for target in targets}
            farthest = max(reach[target.name] for target in own_side or targets)
            best = [t for t in targets if reach[t.name] > farthest or (t in own_side and reach[t.name] == farthest)]
            if not own_side or len(best) > 1:  # one output may be a value, or an action without its deviation
                self.ask([block], best or targets)
                continue
            rivals = [
                other
                for other in self.spare()
                if self._continues(other, best[0]) and (other.side == "critic") == (block.side == "critic")
                if other.side != "idle" and self.reach(other.name, best[0].name, _LOOK_AHEAD) >= farthest
            ]
            if any(self.reach(other.name, best[0].name, _LOOK_AHEAD) > farthest for other in rivals):
                continue
            named = [other for other in rivals if other.side == "actor"] or rivals
            if len(named) > 1:
                self.ask(named, best)
            else:
                self.rows[best[0].name] = LayerMatch(named[0].name, "order")
                self._share_trunk()

    def _is_own_side(self, source: Block, target: Block) -> bool:
        """A layer that nothing marks as a critic's is an actor's, unless what feeds it went into the critic."""
        is_in_critic = any(self.target.blocks[name].side == "critic" for name in target.after or ())
        return is_in_critic or (target.side == "critic") == (source.side == "critic")

    def _leads_to_one_number(self, source: Block) -> bool:
        while followers := self.source.followers[source.name]:
            source = followers[0]
        return source.outputs == 1

    def _continues(self, source: Block, target: Block) -> bool:
        if source.after is None or target.after is None or not fits(source, target):
            return False
        return {self.loaded(name) for name in target.after} == set(source.after)

    def _reach(self, source: str, target: str, steps: int) -> int:
        """How many layers would be matched from this pair on."""
        return 1 + sum(
            max(
                (
                    self.reach(own.name, other.name, steps - 1)
                    for other in self.target.followers[target]
                    if fits(own, other)
                ),
                default=0,
            )
            for own in (self.source.followers[source] if steps else ())
        )

    def _share_trunk(self) -> None:
        """A value head that reads the source's shared layers needs them in a separate critic too."""
        own = self.source.blocks
        critics = [block for block in own.values() if block.side == "critic"]
        trunk = {name for block in critics for name in block.after or () if own[name].side != "critic"}
        if trunk and trunk <= {row.source for row in self.rows.values()}:
            self.copy_to_critic()

    def copy_to_critic(self) -> None:
        blocks = self.target.blocks
        actors = {
            row.source for name, row in self.rows.items() if blocks[name].side != "critic" and not blocks[name].is_head
        }
        for target in self.vacant():
            if target.side == "critic" and not target.is_head:
                sources = [b for b in self.source.blocks.values() if b.name in actors and self._continues(b, target)]
                if len(sources) == 1:
                    self.rows[target.name] = LayerMatch(sources[0].name, "copy")

    def by_shape(self) -> None:
        def targets_for(block: Block) -> list[Block]:
            found = [t for t in self.vacant() if fits(block, t) and _suits(block, t) and self._agrees(block, t)]
            if self.source.feeders(block) & {row.source for row in self.rows.values()}:  # it belongs behind those
                found = [t for t in found if t.after is None or any(map(self.loaded, self.target.feeders(t)))]
            found = [t for t in found if t.side != "critic" or block.side == "critic" or t.is_head]
            found = [t for t in found if not self.target.recognised or not t.is_head or block.is_head]
            return [target for target in found if self._at_one_depth(block, target)] or found

        for block in self.spare():
            if block.name in self.held or not (targets := targets_for(block)):
                continue
            rivals = [other for other in self.spare() if fits(other, targets[0]) and targets[0] in targets_for(other)]
            rivals = [other for other in rivals if self._at_one_depth(other, targets[0])] or rivals
            if block not in rivals:
                continue
            if len(targets) == len(rivals) == 1 and (targets[0].side == "critic") == (block.side == "critic"):
                self.rows[targets[0].name] = LayerMatch(block.name, "shape")
            else:
                self.ask(rivals, targets)

    def _at_one_depth(self, source: Block, target: Block) -> bool | None:
        depths = self.source.depths[source.name], self.target.depths[target.name]
        return None if None in depths else depths[0] == depths[1]

    def _agrees(self, source: Block, target: Block) -> bool:
        """False where the target would read features that the source layer was not trained on."""
        given = {self.loaded(name) for name in self.target.feeders(target)} - {None}
        return source.after is None or given <= self.source.feeders(source)


def _stored_layer(block: Block) -> str | None:
    return next((split_name(binding.stored)[0] for binding in block.bindings.values()), None)


def _suits(source: Block, target: Block) -> bool:
    if "idle" in (source.side, target.side):
        return False
    return target.side == "critic" if source.side == "critic" else source.side != "actor" or target.side != "critic"
