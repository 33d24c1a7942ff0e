"""What each link of a chain of wrappers is to a policy, and what it does in words."""

from rlmodel_studio.errors import Advice, StudioError
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.stored_spaces import stored_space
from rlmodel_studio.policy.wrapping import Wrapper, Wrapping
from rlmodel_studio.rllib.environments.chain import Chain, Link
from rlmodel_studio.spaces.model import OtherSpace, Space

DRIVING = ("skip", "reset")  # these take steps in the environment, which an export cannot
_DOES = {
    "harmless": "changes nothing",
    "reward": "changes the reward",
    "skip": "a frame skip: repeats each action for {frames} frames, and takes the larger pixels of the last two",
    "stack": "stacks the last {count} observations",
    "channel stack": "stacks the last {count} frames on the last axis, oldest first",
    "time": "adds the time",
    "normalize": "standardises with running statistics",
    "luminance": "turns the image grey",
    "grey": "turns the image grey",
    "resize": "resizes the image to {size}",
    "warp": "{turns}resizes the frame to {size}",
    "squeeze": "drops the last axis",
    "dtype": "changes the dtype",
    "observation": "changes the observation",
    "action": "changes the action",
    "unknown": "may change anything",
}
_AT_RESET = {
    "NoopResetEnv": "does nothing for some frames after a reset",
    "FireResetEnv": "presses FIRE after a reset, in a game that has it",
    "EpisodicLifeEnv": "ends the episode at each lost life, so the state starts anew",
}
_TWO_FRAMES = "a frame skip: repeat each action for {frames} frames, and give the last two, or a reset's frame twice"


class NotFolded(StudioError):
    """A wrapper, or the chain as a whole, cannot be put into the policy."""


def not_folded(policy: Policy, link: Link, why: str, next_step: Advice | str | None = None) -> NotFolded:
    by_yourself = "Export without folding the wrappers, and run them yourself."
    return NotFolded(policy.subject, f"the wrapper {link['name']} cannot be folded in: {why}", next_step or by_yourself)


def space_of(link: Link, side: str) -> Space:
    """The `observation` or `action` space that a link shows to the outside."""
    return stored_space(link[f"{side}_space"]) or OtherSpace("None")


def is_passed_over(link: Link, policy: Policy) -> bool:
    return link["kind"] == "harmless" or (link["kind"] == "reward" and "prev_reward" not in policy.network.inputs)


def wrapping_of(chain: Chain, policy: Policy, is_folded: bool, takes_two_frames: bool = False) -> Wrapping:
    """What an export says of the chain."""
    held, left, passed = list[Wrapper](), list[Wrapper](), list[Wrapper]()
    skip = chain.base["emulator_skip"]
    if skip and skip != [1]:
        frames = skip[0] if len(skip) == 1 else f"{skip[0]} to {skip[1] - 1}"
        left.append(Wrapper(chain.base["name"], f"the emulator's own frame skip of {frames}"))
    last_skip = next((link for link in reversed(chain.links) if link["kind"] == "skip"), None)
    for link in chain.links:
        does = _TWO_FRAMES.format(**link) if takes_two_frames and link is last_skip else _does(link)
        is_held = is_folded and link["kind"] not in DRIVING
        (passed if is_passed_over(link, policy) else held if is_held else left).append(Wrapper(link["name"], does))
    return Wrapping(True, tuple(held), tuple(left), tuple(passed))


def _does(link: Link) -> str:
    if link["kind"] == "reset":
        return _AT_RESET.get(link["name"], "takes steps of its own at a reset")
    shape = getattr(space_of(link, "observation"), "shape", ()) if link["kind"] in ("resize", "warp") else ()
    turns = "turns grey and " if link.get("is_grey") else ""
    return _DOES[link["kind"]].format(**link, size=" by ".join(map(str, shape[:2])), turns=turns)
