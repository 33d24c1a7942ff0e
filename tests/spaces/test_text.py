import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlmodel_studio.errors import StudioError
from rlmodel_studio.spaces.known import known_environments, known_spaces
from rlmodel_studio.spaces.model import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from rlmodel_studio.spaces.structure import named_leaves
from rlmodel_studio.spaces.text import parse_space
from tests.properties import examples

SHAPES = st.lists(st.integers(1, 3), min_size=1, max_size=3).map(tuple)
KEYS = st.sampled_from(["speed", "it's: (odd), no?", "名前"]) | st.text(max_size=8)


@st.composite
def multi_discretes(draw):
    sizes = draw(st.lists(st.integers(1, 12), min_size=1, max_size=4))
    return gym.spaces.MultiDiscrete(sizes, start=[draw(st.integers(-1, 1)) for _ in sizes])


@st.composite
def boxes_with_a_bound_for_each_value(draw):
    shape = draw(SHAPES)
    low = [draw(st.sampled_from([-np.inf, -2.5, 0, -1e-6])) for _ in range(np.prod(shape))]
    high = draw(st.sampled_from([np.inf, 3]))
    return gym.spaces.Box(np.float32(low).reshape(shape), np.full(shape, high, np.float32))


def containers(spaces):
    tuples = st.lists(spaces, min_size=1, max_size=3).map(gym.spaces.Tuple)
    dicts = st.dictionaries(KEYS, spaces, min_size=1, max_size=3)
    return tuples | dicts.map(lambda parts: gym.spaces.Dict(list(parts.items())))


DTYPES = st.sampled_from([np.uint8, np.int32, np.float64])
LEAVES = st.one_of(
    st.builds(gym.spaces.Discrete, st.integers(1, 9), start=st.integers(-1, 1)),
    multi_discretes(),
    st.builds(gym.spaces.MultiBinary, st.integers(1, 4) | SHAPES),
    st.builds(gym.spaces.Box, st.just(0), st.sampled_from([1, 100]), SHAPES, DTYPES),
    boxes_with_a_bound_for_each_value(),
)
SPACES = st.recursive(LEAVES, containers, max_leaves=6)


def ours(space):
    kinds = gym.spaces
    if isinstance(space, kinds.Box):
        return Box(space.low, space.high)
    if isinstance(space, kinds.Discrete):
        return Discrete(space.n, space.start)
    if isinstance(space, kinds.MultiDiscrete):
        return MultiDiscrete.of(space.nvec, space.start)
    if isinstance(space, kinds.MultiBinary):
        return MultiBinary(space.shape)
    if isinstance(space, kinds.Tuple):
        return Tuple(tuple(map(ours, space.spaces)))
    return Dict({key: ours(part) for key, part in space.spaces.items()})


@examples(300)
@given(SPACES)
def test_what_gymnasium_prints_reads_back_and_so_does_our_own_text(space):
    assert parse_space(str(space)) == ours(space)
    assert parse_space(str(ours(space))) == ours(space)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Box(-2, 2, (1,))", gym.spaces.Box(-2, 2, (1,))),
        (
            " gym.spaces.Box(low=-np.inf, high=np.inf, shape=(2, 3), dtype=np.float64)\r\n",
            gym.spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
        ),
        ("Box(np.array([0, 1]), np.array([2, 3]))", gym.spaces.Box(np.float32([0, 1]), np.float32([2, 3]))),
        (
            "Dict(a:Discrete(2), b c:Discrete(3))",
            gym.spaces.Dict({"a": gym.spaces.Discrete(2), "b c": gym.spaces.Discrete(3)}),
        ),
        ('spaces.Dict({"a": Discrete(2)})', gym.spaces.Dict({"a": gym.spaces.Discrete(2)})),
        (
            "Tuple((Discrete(2), MultiDiscrete([2, 3])))",
            gym.spaces.Tuple([gym.spaces.Discrete(2), gym.spaces.MultiDiscrete([2, 3])]),
        ),
    ],
)
def test_older_gyms_text_and_typed_code(text, expected):
    assert parse_space(text) == ours(expected)


@pytest.mark.parametrize(
    ("text", "shape"),
    [("Box(84, 84, 3)", (84, 84, 3)), ("Box(5,)", (5,)), ("Box([0. 1. ... 0.], 1.0, (2000,), float32)", (2000,))],
)
def test_text_without_bounds_says_so(text, shape):
    box = parse_space(text)
    assert (box.shape, box.bounds_known) == (shape, False)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "4",
        "Box(",
        "Discrete(2.5)",
        "Discrete(0)",
        "Box(1, 0, (2,))",
        "Box(0, 1, (99999, 99999))",
        "Text(1, 5)",
        "Tuple(" * 99,
        "Discrete(2) x",
        "__import__('os')",
    ],
)
def test_other_text_is_refused(text):
    with pytest.raises(StudioError, match="not a space"):
        parse_space(text)


@pytest.mark.slow
def test_mutated_text_is_read_or_refused():
    refused = []

    @examples(500)
    @given(SPACES, st.sampled_from("()[],.:'= 0-e9x"), st.data())
    def read(space, character, data):
        text = list(str(space))
        text[data.draw(st.integers(0, len(text) - 1))] = character
        try:
            parse_space("".join(text))
            refused.append(False)
        except StudioError:
            refused.append(True)

    read()
    assert 30 < sum(refused) < len(refused)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in known_environments()
        if name in gym.registry
        and ("classic" in str(gym.spec(name).entry_point) or "toy_text" in str(gym.spec(name).entry_point))
    ],
)
def test_known_environments_have_gymnasiums_spaces(name):
    env = gym.make(name)
    assert known_spaces(name) == (ours(env.observation_space), ours(env.action_space))


def test_names_are_cleaned_and_clashes_get_a_suffix():
    keys = ["a b", "a-b", "a_b_2", "A/B", "dist_inputs", "é"]
    names = {leaf.path[0]: leaf.name for leaf in named_leaves("action", Dict(dict.fromkeys(keys, Discrete(2))))}
    assert names == {
        "A/B": "action_A_B",
        "a b": "action_a_b_3",
        "a-b": "action_a_b_4",
        "a_b_2": "action_a_b_2",
        "dist_inputs": "action_dist_inputs_2",
        "é": "action__",
    }
