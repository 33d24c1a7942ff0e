"""The callback that every upgraded checkpoint carries, so that a restore reaches the remote EnvRunners."""

from rlmodel_studio.rllib.configs.literals import Verbatim

CALLBACKS_FILE = "upgraded_callbacks"
CALLBACKS_SOURCE = '''"""Makes sure that remote EnvRunners get the restored weights and filter."""

from ray.rllib.callbacks.callbacks import RLlibCallback


class ShareRestoredState(RLlibCallback):
    """RLlib sends the restored state without waiting, and drops it while an earlier state is still under way."""

    def on_algorithm_init(self, *, algorithm, **kwargs):
        restore_from_path = algorithm.restore_from_path

        def restore_and_share(*args, **kwargs):
            restore_from_path(*args, **kwargs)
            for group in (algorithm.env_runner_group, algorithm.eval_env_runner_group):
                if group is not None and group.num_remote_env_runners():
                    share_state(algorithm, group)

        # Algorithm.from_checkpoint calls no callback after it restores, not even on_checkpoint_loaded.
        algorithm.restore_from_path = restore_and_share


def share_state(algorithm, group):
    learner = algorithm.learner_group.get_state(components="learner/rl_module", inference_only=True)["learner"]
    steps = algorithm.metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"), default=0)
    state = {"rl_module": learner["rl_module"], "num_env_steps_sampled_lifetime": int(steps)}
    if algorithm.env_runner is not None:
        state = algorithm.env_runner.get_state(components="env_to_module_connector") | state
    elif algorithm.env_to_module_connector is not None:
        state["env_to_module_connector"] = algorithm.env_to_module_connector.get_state()
    group.foreach_env_runner("set_state", kwargs={"state": state}, local_env_runner=False)  # this call waits
'''


def with_restore_guard(users_callbacks: str | None) -> Verbatim:
    """The config's `callbacks_class`. `users_callbacks` is the source of the user's own class, or list of them."""
    guard = f"{CALLBACKS_FILE}.ShareRestoredState"
    return Verbatim(f"[{guard}, *force_list({users_callbacks})]" if users_callbacks else guard)
