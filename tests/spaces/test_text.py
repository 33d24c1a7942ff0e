import random

import gymnasium as gym
import numpy as np
import pytest

from rlmodel_studio.errors import StudioError
from rlmodel_studio.spaces.known import known_environments, known_spaces
from rlmodel_studio.spaces.model import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from rlmodel_studio.spaces.structure import named_leaves
from rlmodel_studio.spaces.text import parse_space


def random_space(rng, depth=0):
    kind = rng.randrange(7 if depth < 2 else 5)
    shape = tuple(rng.randint(1, 3) for _ in range(rng.randint(1, 3)))
    if kind == 0:
        return gym.spaces.Discrete(rng.randint(1, 9), start=rng.randint(-1, 1))
    if kind == 1:
        return gym.spaces.MultiDiscrete([rng.randint(1, 12) for _ in range(3)], start=[0, rng.randint(0, 1), 0])
    if kind == 2:
        return gym.spaces.MultiBinary(rng.choice([4, (2, 3)]))
    if kind == 3:
        return gym.spaces.Box(0, rng.choice([1, 100]), shape, rng.choice([np.uint8, np.int32, np.float64]))
    if kind == 4:
        low = np.reshape([rng.choice([-np.inf, -2.5, 0, -1e-6]) for _ in range(np.prod(shape))], shape)
        return gym.spaces.Box(np.float32(low), np.full(shape, rng.choice([np.inf, 3]), np.float32))
    parts = [random_space(rng, depth + 1) for _ in range(rng.randint(1, 3))]
    keys = ["speed", "it's: (odd), no?", "名前"]
    return gym.spaces.Tuple(parts) if kind == 5 else gym.spaces.Dict(list(zip(keys, parts, strict=False)))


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


def test_what_gymnasium_prints_reads_back_and_so_does_our_own_text():
    rng = random.Random(0)
    for _ in range(300):
        space = random_space(rng)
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


def test_mutated_text_is_read_or_refused():
    rng, refused = random.Random(1), 0
    for _ in range(1500):
        text = list(str(random_space(rng)))
        text[rng.randrange(len(text))] = rng.choice("()[],.:'= 0-e9x")
        try:
            parse_space("".join(text))
        except StudioError:
            refused += 1
    assert 100 < refused < 1500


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
