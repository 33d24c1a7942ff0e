"""The callbacks that travel inside a config, to nodes that have neither the studio nor the weight file.

Ray pickles a function by value only if it cannot be imported, so each is made inside another function. They must use
nothing of this package, not even in an annotation, and so their data is plain: a plan is a dict with `shapes` (of all
the network's tensors), `tensors` (the new values), `frozen` (names) and `statistics` (for a filter, or None).
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

Hooks = dict[str, Callable[..., None]]
PROOF = "pretrained_weights"


def attach(config: Any, hooks: Hooks) -> None:
    """Adds the hooks after the config's own callbacks."""
    if config.enable_env_runner_and_connector_v2:
        for name, hook in hooks.items():
            before = getattr(config, f"callbacks_{name}") or []
            setattr(config, f"callbacks_{name}", [*(before if isinstance(before, list | tuple) else [before]), hook])
        return
    base = config.callbacks_class

    def method(name: str, hook: Callable[..., None]) -> Callable[..., None]:
        def call(self: Any, **arguments: Any) -> None:
            getattr(base, name)(self, **arguments)
            hook(**arguments)

        return call

    # The old stack takes one class, and no functions.
    config.callbacks_class = type("WarmStart", (base,), {name: method(name, hook) for name, hook in hooks.items()})


def _tools(policy_id: str, plans: list[dict[str, Any]]) -> tuple[Callable[..., Any], ...]:
    def state_of(holder: Any) -> dict[str, Any]:
        """The tensors in a Learner, an EnvRunner or the old stack's RolloutWorker."""
        if hasattr(holder, "policy_map"):
            weights = holder.get_policy(policy_id).get_weights()
            if not isinstance(weights, dict):
                return {str(at): w for at, w in enumerate(weights)}
            # A TensorFlow graph's scope holds the number of a remote worker.
            return {
                re.sub(rf"{re.escape(policy_id)}_wk\d+", lambda _: policy_id, name): w for name, w in weights.items()
            }
        module = holder.module
        return (
            dict((module[policy_id] if hasattr(module, "keys") else module).get_state()) if module is not None else {}
        )

    def on_learners(algorithm: Any, function: Callable[[Any], Any]) -> list[Any]:
        if not algorithm.config.enable_rl_module_and_learner:
            return [function(algorithm.env_runner)]
        results = list(algorithm.learner_group.foreach_learner(function))
        for result in results:
            if not result.ok:
                raise result.get()
        return [result.get() for result in results]

    def on_runners(algorithm: Any, function: Callable[[Any], Any]) -> dict[str, list[Any]]:
        # These calls wait. RLlib's own sync does not, and is dropped while an earlier one is under way.
        groups = {"env runner": algorithm.env_runner_group, "evaluation runner": algorithm.eval_env_runner_group}
        return {name: group.foreach_env_runner(function) for name, group in groups.items() if group is not None}

    def plan_for(algorithm: Any) -> dict[str, Any]:
        shapes = on_learners(algorithm, lambda one: {name: np.shape(w) for name, w in state_of(one).items()})[0]
        fitting = [plan for plan in plans if all(shapes.get(name) == w.shape for name, w in plan["tensors"].items())]
        if not fitting:
            raise ValueError(
                f"The pretrained weights do not fit the network that {policy_id} has in this trial. "
                "Call warm_start after every other change to the config."
            )
        return next((plan for plan in fitting if plan["shapes"] == shapes), fitting[0])

    return state_of, on_learners, on_runners, plan_for


def loading_hooks(policy_id: str, plans: list[dict[str, Any]]) -> Hooks:
    state_of, on_learners, on_runners, plan_for = _tools(policy_id, plans)

    def put(holder: Any, tensors: dict[str, Any]) -> None:
        """Loads the weights into a module or policy.

        RLlib ignores names that it does not know, so the values are read back.
        """
        state = state_of(holder)
        if state and not state.keys() & tensors.keys():
            raise RuntimeError(f"{policy_id} has other names for its tensors here, such as {next(iter(state))}")
        state = {name: tensors.get(name, value) for name, value in state.items()}
        if hasattr(holder, "policy_map"):
            policy = holder.get_policy(policy_id)
            own, values = policy.get_weights(), list(state.values())
            policy.set_weights(dict(zip(own, values, strict=True)) if isinstance(own, dict) else values)
            if hasattr(policy, "update_target"):
                policy.update_target(tau=1.0)
        elif state:
            holder.set_state({"rl_module": {policy_id: state}})
        for name, value in state_of(holder).items():
            if name in tensors and not np.array_equal(value, tensors[name], equal_nan=True):
                raise RuntimeError(f"{name} of {policy_id} did not take the weights that it was given")

    def freeze(holder: Any, names: list[str]) -> None:
        if hasattr(holder, "policy_map"):
            model, optimizers = holder.get_policy(policy_id).model, holder.get_policy(policy_id)._optimizers
        else:
            model = holder.module[policy_id].unwrapped()
            optimizers = [optimizer for _, optimizer in holder.get_optimizers_for_module(policy_id)]
        tensors = model.state_dict(keep_vars=True)
        frozen = [tensors[name] for name in names if tensors[name].requires_grad]

        # A Learner fails on a parameter without a gradient. So these get zeros, which count for nothing in clipping,
        # and lose them just before the step, so that weight decay does not move them either.
        def drop_gradients(*_: Any) -> None:
            for parameter in frozen:
                parameter.grad = None

        for parameter in frozen:
            parameter.register_hook(lambda gradient: gradient.new_zeros(gradient.shape))
        for optimizer in optimizers:
            optimizer.register_step_pre_hook(drop_gradients)

    def start_filter(holder: Any, statistics: dict[str, Any]) -> None:
        """Gives the statistics to the MeanStdFilter of a runner or of a connector pipeline."""
        if hasattr(holder, "policy_map"):
            found = holder.filters[policy_id]
        else:
            connectors = getattr(holder, "_env_to_module", holder).connectors
            [connector] = [each for each in connectors if hasattr(each, "de_mean_to_zero")]
            connector.get_state()  # which makes its filters
            found = connector._filters[None]
        stats, count = found.running_stats, max(statistics["count_seen"], 2)
        stats.num_pushes = count
        stats.sum_sq_diff_array = (statistics["deviation"] ** 2 * (count - 1)).reshape(stats.shape)
        stats.mean_array = statistics["mean"].reshape(stats.shape).copy()
        stats.mean_delta_array = stats.mean_array.copy()  # RLlib merges this as the mean of a runner's new values

    def load_pretrained_weights(*, algorithm: Any, **_: Any) -> None:
        plan = plan_for(algorithm)
        on_learners(algorithm, lambda learner: put(learner, plan["tensors"]))
        if plan["frozen"]:
            on_learners(algorithm, lambda learner: freeze(learner, plan["frozen"]))
        if statistics := plan["statistics"]:
            on_runners(algorithm, lambda runner: start_filter(runner, statistics))
            if getattr(algorithm, "env_to_module_connector", None) is not None:  # with no local runner, it merges here
                start_filter(algorithm.env_to_module_connector, statistics)
        share_weights(algorithm)

    def share_restored_weights(*, algorithm: Any, **_: Any) -> None:
        """Sends restored weights to the EnvRunners, and waits.

        So that a resumed trial never samples with the pretrained weights. The old stack's own sync waits.
        """
        if algorithm.config.enable_rl_module_and_learner:
            share_weights(algorithm)

    def share_weights(algorithm: Any) -> None:
        state = on_learners(algorithm, state_of)[0]
        on_runners(algorithm, lambda runner: put(runner, state))

    return {"on_algorithm_init": load_pretrained_weights, "on_checkpoint_loaded": share_restored_weights}


def proving_hooks(policy_id: str, plans: list[dict[str, Any]]) -> Hooks:
    """Puts a row for each learner and runner into the result: who, when, tensors compared, tensors that differ."""
    state_of, on_learners, on_runners, plan_for = _tools(policy_id, plans)
    key = PROOF

    def compare(holder: Any, tensors: dict[str, Any]) -> tuple[int, int]:
        state = state_of(holder)
        names = state.keys() & tensors.keys()  # a runner has no critic
        return len(names), sum(not np.array_equal(state[name], tensors[name]) for name in names)

    def look_at_start(*, algorithm: Any, **_: Any) -> None:
        tensors = plan_for(algorithm)["tensors"]

        def arm(runner: Any) -> None:
            runner.proof = {"due": tensors, "before any sample": compare(runner, tensors)}

        found = on_learners(algorithm, lambda learner: compare(learner, tensors))
        algorithm.proof = [(f"learner {index}", "before any update", *counts) for index, counts in enumerate(found)]
        on_runners(algorithm, arm)

    def look_in_sample(*, env_runner: Any = None, worker: Any = None, **_: Any) -> None:
        runner = env_runner or worker
        if "inside its first sample" not in runner.proof:
            # Evaluation follows an update, which moves a batch norm's statistics even at learning rate 0.
            moving = (".running_mean", ".running_var") if runner.config.in_evaluation else ()
            due = {name: value for name, value in runner.proof["due"].items() if not name.endswith(moving)}
            runner.proof["inside its first sample"] = compare(runner, due)

    def report(*, algorithm: Any, result: dict[str, Any], **_: Any) -> None:
        def seen(runner: Any) -> tuple[int, dict[str, tuple[int, int]]]:
            return runner.worker_index, {when: counts for when, counts in runner.proof.items() if when != "due"}

        rows = list(algorithm.proof)
        for kind, runners in on_runners(algorithm, seen).items():
            for index, looks in runners:
                when, (compared, _differing) = list(looks.items())[-1]
                rows.append((f"{kind} {index}", when, compared, max(counts[1] for counts in looks.values())))
        result[key] = rows

    return {"on_algorithm_init": look_at_start, "on_sample_end": look_in_sample, "on_train_result": report}
