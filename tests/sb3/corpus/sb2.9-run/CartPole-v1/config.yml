!!python/object/apply:collections.OrderedDict
- - - n_steps
    - 512
  - - n_timesteps
    - 16384
  - - normalize
    - true
