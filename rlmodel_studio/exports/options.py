"""What the user asks of an export."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rlmodel_studio.policy.blueprint import TraceOptions

DEFAULT_FORMAT = "savedmodel"


@dataclass(frozen=True)
class ExportOptions:
    """The flags of `export` that shape its files. `interface.settled` checks them, and adds what a target implies."""

    format: str = DEFAULT_FORMAT
    target: str | None = None
    sample: bool = False
    feed_prev_action: bool = False
    actor_only: bool = False
    bare: bool = False
    valid: bool = False
    noise_input: bool = False
    float32: bool = False
    rename: Mapping[str, str] = field(default_factory=dict)  # new names by the usual ones
    precision: str = "float32"
    name: str | None = None  # the prefix of the names in generated C

    @property
    def trace(self) -> TraceOptions:
        return TraceOptions(self.sample, self.feed_prev_action, self.actor_only, self.bare)
