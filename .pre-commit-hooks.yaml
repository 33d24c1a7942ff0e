- id: rlmodel-studio-check
  name: check RLlib configs
  description: Reports what RLlib would refuse in a config, or silently ignore. It runs nothing in the files.
  entry: rlmodel-studio check --skip-others
  # The studio that is installed: an environment of the hook's own would download Ray, TensorFlow and torch again.
  language: system
  types_or: [python, yaml, json]
  require_serial: true
