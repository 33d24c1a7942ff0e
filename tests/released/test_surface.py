"""Programs that were written against the release keep working: today's product may add, and never remove or change.

Only public entry points are used here, so these tests need no change when the code behind them moves.
"""

import pytest

import rlmodel_studio as studio
from tests.released import commands, inputs, library
from tests.released.inputs import recorded
from tests.released.shapes import arguments_of, changes_of_arguments, changes_of_shape, shape_of

SIGNATURES, RESULTS, ARGUMENTS, RUNS = map(recorded, ("signatures", "results", "arguments", "runs"))
CALLBACKS = ["ExportCallback", "SummaryCallback"]


@pytest.mark.parametrize("name", [name for name in SIGNATURES if name not in CALLBACKS])
def test_a_function_takes_the_same_arguments(name):
    assert changes_of_arguments(SIGNATURES[name], library.signatures()[name]) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLBACKS)
def test_a_callback_takes_the_same_arguments(name):
    assert changes_of_arguments(SIGNATURES[name], library.callback_signatures()[name]) == []


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_has_the_same_members(name, tmp_path):
    assert changes_of_shape(RESULTS[name], library.shape_of_result(name, tmp_path)) == []


def test_what_the_manual_says_besides_names_and_types(tmp_path):
    assert set(library.NAMES) <= set(studio.__all__)
    assert issubclass(studio.VerificationError, studio.StudioError)
    checkpoint = studio.open(inputs.SAMPLE)
    stored, policy = checkpoint.policies["default_policy"], checkpoint.policy()
    assert str(stored.action_space) == str(policy.action_space) == "Discrete(2)"
    assert not any(tensor.flags.writeable for tensor in stored.tensors.values())
    studio.export(policy, tmp_path / "out", "numpy")
    assert "largest error" in str(studio.verify(tmp_path / "out"))
    assert studio.evaluate(checkpoint, policy=policy, episodes=1).returns
    assert studio.weights(checkpoint, policy=policy).statistics
    assert studio.compare(checkpoint, checkpoint, policy=(policy, "default_policy"), max_kl=0).failures == []
    assert studio.upgrade(checkpoint, None, policies=[policy])


@pytest.mark.parametrize("command", ARGUMENTS)
def test_a_command_takes_the_same_arguments(command):
    assert changes_of_arguments(ARGUMENTS[command], commands.arguments_of_command(command)) == []


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.ray) if name in commands.RUNS_WITH_RAY else name for name in RUNS]
)
def test_a_run_gives_the_same_status_json_and_files(name, tmp_path):
    assert changes_of_shape(RUNS[name], commands.shape_of_run(name, tmp_path)) == []


@pytest.mark.parametrize(
    ("today", "is_a_break"),
    [
        (lambda path, best=None, more=1, *, force=False, address=None: None, False),
        (lambda path=".", best=None, *, force=False: None, False),
        (lambda path, best, *, force=False: None, True),
        (lambda path, best=None: None, True),
        (lambda folder, best=None, *, force=False: None, True),
        (lambda path, *, best=None, force=False: None, True),
        (lambda path, more=1, best=None, *, force=False: None, True),
        (lambda path, best=None, *, force=True: None, True),
        (lambda path, best=None, *, force=False, address: None, True),
    ],
)
def test_only_an_optional_argument_passes_as_an_addition(today, is_a_break):
    released = arguments_of(lambda path, best=None, *, force=False: None)
    assert bool(changes_of_arguments(released, arguments_of(today))) == is_a_break


@pytest.mark.parametrize(
    ("today", "is_a_break"),
    [
        ({"rows": [{"status": "same", "size": 2, "more": 1}, {"status": "new"}], "env": "CartPole-v1"}, False),
        ({"rows": [{"status": "same", "size": 2}]}, True),
        ({"rows": [{"status": "equal", "size": 2}], "env": None}, True),
        ({"rows": [{"status": "same", "size": "2"}], "env": None}, True),
        ({"rows": [{"status": "same", "size": 2}, {"size": None}], "env": None}, True),
    ],
)
def test_only_a_new_key_word_or_value_passes_as_an_addition(today, is_a_break):
    released = shape_of({"rows": [{"status": "same", "size": 1}], "env": None})
    assert bool(changes_of_shape(released, shape_of(today))) == is_a_break
