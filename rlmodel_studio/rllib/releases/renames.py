"""The names that one setting has had. Which of them a release takes is in its generated table."""

# Newest name first. A dotted name lies inside another setting.
_FAMILIES = """
num_env_runners num_rollout_workers num_workers
num_envs_per_env_runner num_envs_per_worker
num_cpus_per_env_runner num_cpus_per_worker
num_gpus_per_env_runner num_gpus_per_worker
custom_resources_per_env_runner custom_resources_per_worker
num_cpus_for_main_process num_cpus_for_local_worker num_cpus_for_driver
num_learners num_learner_workers num_trainer_workers
num_cpus_per_learner num_cpus_per_learner_worker num_cpus_per_trainer_worker
num_gpus_per_learner num_gpus_per_learner_worker num_gpus_per_trainer_worker
num_aggregator_actors_per_learner num_aggregation_workers
max_requests_in_flight_per_aggregator_actor max_requests_in_flight_per_aggregator_worker
max_requests_in_flight_per_env_runner max_requests_in_flight_per_sampler_worker max_sample_requests_in_flight_per_worker
validate_env_runners_after_construction validate_workers_after_construction
restart_failed_env_runners recreate_failed_env_runners recreate_failed_workers
ignore_env_runner_failures ignore_worker_failures
max_num_env_runner_restarts max_num_worker_restarts
delay_between_env_runner_restarts_s delay_between_worker_restarts_s
num_consecutive_env_runner_failures_tolerance num_consecutive_worker_failures_tolerance
env_runner_health_probe_timeout_s worker_health_probe_timeout_s
env_runner_restore_timeout_s worker_restore_timeout_s
evaluation_num_env_runners evaluation_num_workers
evaluation_duration evaluation_num_episodes
custom_evaluation_function custom_eval_function
create_env_on_local_worker create_env_on_driver
rollout_fragment_length sample_batch_size
minibatch_size sgd_minibatch_size _minibatch_size mini_batch_size_per_learner
num_epochs num_sgd_iter
shuffle_batch_per_epoch shuffle_sequences
_train_batch_size_per_learner train_batch_size_per_learner
min_sample_timesteps_per_iteration min_sample_timesteps_per_reporting timesteps_per_iteration
min_train_timesteps_per_iteration min_train_timesteps_per_reporting
min_time_s_per_iteration min_time_s_per_reporting min_iter_time_s
metrics_num_episodes_for_smoothing metrics_smoothing_episodes
metrics_episode_collection_timeout_s collect_metrics_timeout
update_worker_filter_stats synchronize_filters synchronize_filter
env_runner_cls worker_cls
framework_str framework
callbacks_class callbacks
lambda_ lambda
input_ input
_is_atari is_atari
grad_clip grad_norm_clipping
target_network_update_freq target_update_frequency
num_multi_gpu_tower_stacks num_data_loader_buffers
q_model_config Q_model
policy_model_config policy_model
optimization optimization_config
enable_rl_module_and_learner _enable_new_api_stack _enable_rl_module_api _enable_learner_api
_model_config _model_config_dict model_config model_config_dict
_rl_module_spec rl_module_spec
_learner_class learner_class
_env_to_module_connector env_to_module_connector
_module_to_env_connector module_to_env_connector
_learner_connector learner_connector
num_steps_sampled_before_learning_starts replay_buffer_config.learning_starts learning_starts
replay_buffer_config.capacity buffer_size
replay_buffer_config.prioritized_replay_alpha replay_buffer_config.alpha prioritized_replay_alpha
replay_buffer_config.prioritized_replay_beta replay_buffer_config.beta prioritized_replay_beta
replay_buffer_config.prioritized_replay_eps prioritized_replay_eps
exploration_config.final_epsilon exploration_final_eps
exploration_config.epsilon_timesteps schedule_max_timesteps
model.vf_share_layers vf_share_layers
policies policy_graphs
"""
_FAMILY = {name: tuple(line.split()) for line in _FAMILIES.splitlines() for name in line.split()}

_MODEL_FAMILIES = """
custom_model_config custom_options
head_fcnet_hiddens post_fcnet_hiddens
head_fcnet_activation post_fcnet_activation
fcnet_kernel_initializer fcnet_weights_initializer
fcnet_kernel_initializer_kwargs fcnet_weights_initializer_config
fcnet_bias_initializer_kwargs fcnet_bias_initializer_config
head_fcnet_kernel_initializer post_fcnet_weights_initializer
head_fcnet_kernel_initializer_kwargs post_fcnet_weights_initializer_config
head_fcnet_bias_initializer post_fcnet_bias_initializer
head_fcnet_bias_initializer_kwargs post_fcnet_bias_initializer_config
conv_kernel_initializer_kwargs conv_kernel_initializer_config
conv_bias_initializer_kwargs conv_bias_initializer_config
lstm_kernel_initializer lstm_weights_initializer
lstm_kernel_initializer_kwargs lstm_weights_initializer_config
lstm_bias_initializer_kwargs lstm_bias_initializer_config
"""
_MODEL_FAMILY = {name: tuple(line.split()) for line in _MODEL_FAMILIES.splitlines() for name in line.split()}

# What to do about a setting that went away with no successor of the same meaning.
REMOVED = {
    "multiagent": "Give these settings to .multi_agent().",
    "horizon": "Limit the episode in the environment, with gymnasium.wrappers.TimeLimit.",
    "soft_horizon": "Remove it: the environment's `truncated` flag now decides this.",
    "no_done_at_end": "Remove it: the environment's `truncated` flag now decides this.",
    "monitor": "Record in the environment, with gymnasium.wrappers.RecordVideo.",
    "record_env": "Record in the environment, with gymnasium.wrappers.RecordVideo.",
    "prioritized_replay": "Choose the kind of buffer with the `type` in replay_buffer_config.",
    "input_evaluation": "Use off_policy_estimation_methods.",
    "enable_async_evaluation": "Use evaluation_parallel_to_training.",
    "env_task_fn": "Set the task from an on_train_result callback.",
    "exploration_fraction": "Give the number of steps as epsilon_timesteps in exploration_config.",
}


def family(name: str) -> tuple[str, ...]:
    return _FAMILY.get(name, ())


def model_family(name: str) -> tuple[str, ...]:
    return _MODEL_FAMILY.get(name, ())
