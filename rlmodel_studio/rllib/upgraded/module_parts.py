"""The fixed pieces of a generated module file. `{name}` is the module's class.

Checkpoints hold this text, and are recognised by it: a change here needs a new version in `file_format`.
"""

MODULE_FILE = "upgraded_module"
HEAD = '''"""RLModules that compute what the old checkpoint's networks did, where RLlib's default modules would not.

The checkpoint holds its own copy of this text. To train with a change made here, start from config.py.
"""
'''

# By the name whose use calls for it.
IMPORTS = {
    "np.": "import numpy as np",
    "torch.": "import torch",
    "F.": "import torch.nn.functional as F",
    "tree.": "import tree",
    "DefaultCQLTorchRLModule": (
        "from ray.rllib.algorithms.cql.torch.default_cql_torch_rl_module import DefaultCQLTorchRLModule"
    ),
    "DefaultDQNTorchRLModule": (
        "from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule"
    ),
    "DefaultSACTorchRLModule": (
        "from ray.rllib.algorithms.sac.torch.default_sac_torch_rl_module import DefaultSACTorchRLModule"
    ),
    "Columns.": "from ray.rllib.core.columns import Columns",
    "distributions.": "from ray.rllib.core.distribution.torch import torch_distribution as distributions",
    "make_target_network(": "from ray.rllib.core.learner.utils import make_target_network",
    "ENCODER_OUT": "from ray.rllib.core.models.base import ENCODER_OUT",
    "apis.": "from ray.rllib.core.rl_module import apis",
    "TorchRLModule": "from ray.rllib.core.rl_module.torch import TorchRLModule",
    "Scheduler(": "from ray.rllib.utils.schedules.scheduler import Scheduler",
    "nn.": "from torch import nn",
}

HELPERS = {
    "Conv(": '''class Conv(nn.Conv2d):
    """Takes and gives channels last. `pads` are top, bottom, left and right."""

    def __init__(self, channels_in, channels_out, kernel, stride, pads):
        super().__init__(channels_in, channels_out, kernel, stride)
        self.pads = pads

    def forward(self, image):
        top, bottom, left, right = self.pads
        padded = F.pad(image.permute(0, 3, 1, 2), (left, right, top, bottom))
        return super().forward(padded).permute(0, 2, 3, 1)
''',
    "HardSigmoidLSTMCell(": '''class HardSigmoidLSTMCell(nn.LSTMCell):
    """Keras 1's LSTM, whose gates are straight lines where today's are sigmoids."""

    def forward(self, x, state):
        hidden, cell = state
        total = F.linear(x, self.weight_ih, self.bias_ih) + F.linear(hidden, self.weight_hh, self.bias_hh)
        write, keep, _, show = (0.2 * total + 0.5).clamp(0, 1).chunk(4, dim=-1)
        cell = keep * cell + write * torch.tanh(total.chunk(4, dim=-1)[2])
        return show * torch.tanh(cell), cell
''',
    "RelativeAttention(": '''class RelativeAttention(nn.Module):
    """Transformer-XL attention of the newest step over all steps (Dai et al. 2019)."""

    def __init__(self, heads, size):
        super().__init__()
        self.content_bias = nn.Parameter(torch.zeros(heads, size))
        self.position_bias = nn.Parameter(torch.zeros(heads, size))

    def forward(self, projected, positions):
        heads, size = self.content_bias.shape
        queries, keys, values = projected.unflatten(-1, (3, heads, size)).unbind(2)  # batch, step, head, size
        query = queries[:, -1:]
        by_content = (query + self.content_bias) * keys
        by_position = (query + self.position_bias) * positions.unflatten(-1, (heads, size))
        shares = ((by_content + by_position).sum(-1, keepdim=True) / size**0.5).softmax(1)
        return (shares * values).sum(1).flatten(1)
''',
    "GRUGate(": '''class GRUGate(nn.Module):
    """GTrXL's gate in place of a residual sum (Parisotto et al. 2020)."""

    def __init__(self, size):
        super().__init__()
        for name in ("w_r", "w_z", "w_h", "u_r", "u_z", "u_h"):
            self.register_parameter(name, nn.Parameter(torch.zeros(size, size)))
        self.bias_z = nn.Parameter(torch.zeros(size))

    def forward(self, x, skipped):
        reset = torch.sigmoid(x @ self.w_r + skipped @ self.u_r)
        update = torch.sigmoid(x @ self.w_z + skipped @ self.u_z - self.bias_z)
        return (1 - update) * skipped + update * torch.tanh(x @ self.w_h + (skipped * reset) @ self.u_h)
''',
    "unroll(": '''def unroll(network, batch):
    """Runs a network one step at a time along the batch's time axis, passing its state on."""
    state, steps = batch[Columns.STATE_IN], []
    for time in range(tree.flatten(batch[Columns.OBS])[0].shape[1]):
        obs = tree.map_structure(lambda values: values[:, time], batch[Columns.OBS])
        steps.append(network({Columns.OBS: obs, Columns.STATE_IN: state}))
        state = steps[-1].pop(Columns.STATE_OUT)
    return {key: torch.stack([step[key] for step in steps], 1) for key in steps[0]} | {Columns.STATE_OUT: state}
''',
}

SQUASHED = '''class {name}Actions(distributions.TorchSquashedGaussian):
    """As the old SAC had it: the deterministic action goes through the tanh too."""

    @classmethod
    def from_logits(cls, logits, **kwargs):
        mean, log_std = logits.chunk(2, dim=-1)
        return cls(loc=mean, scale=log_std.clamp{log_std_range}.exp())

    def to_deterministic(self):
        return distributions.TorchDeterministic(loc=torch.tanh(self.loc))
'''

UNSQUASHED = '''class {name}Actions(distributions.TorchDiagGaussian):
    """Without normalize_actions, the old SAC's Gaussian had no tanh."""

    def rsample_and_logp(self):
        action = self.rsample()
        return action, self.logp(action)

    def sample_and_logp(self):
        action = self.sample()
        return action, self.logp(action)
'''

POLICY_MODULE = """class {name}(TorchRLModule{bases}):
    def setup(self):
        self.network = {name}Network()
        self.action_dist_cls = {distribution}

    def _forward(self, batch, **kwargs):
        return {run}
"""

VALUE = """
    def compute_values(self, batch, embeddings=None):
        return self._forward(batch)[Columns.VF_PREDS] if embeddings is None else embeddings

    def _forward_train(self, batch, **kwargs):
        outputs = self._forward(batch)
        # The Learner hands these back to compute_values, which then need not run the network again.
        return outputs | {{Columns.EMBEDDINGS: outputs[Columns.VF_PREDS]}}
"""

Q_MODULE = """class {name}(DefaultDQNTorchRLModule):
    def __init__(self, *args, **kwargs):
        TorchRLModule.__init__(self, *args, **kwargs | {{"catalog_class": None}})

    def setup(self):
        self.network = {name}Network()
        self.uses_double_q, self.num_atoms = self.model_config["double_q"], self.model_config["num_atoms"]
        self.epsilon_schedule = Scheduler(self.model_config["epsilon"], framework="torch")

    def compute_q_values(self, batch):
        return {run}
"""

ATOMS = """
    def with_atoms(self, outputs):
        logits = outputs["qf_logits"]
        atoms = torch.linspace({low}, {high}, self.num_atoms, device=logits.device)
        return outputs | {{"qf_probs": logits.softmax(-1), "atoms": atoms}}
"""

TARGET = """
    def make_target_networks(self):
        self.target_network = make_target_network(self.network)

    def get_target_network_pairs(self):
        return [(self.network, self.target_network)]

    def forward_target(self, batch):
        return {run_target}

    def get_non_inference_attributes(self):
        return ["target_network"]
"""

STATE = """
    def get_initial_state(self):
        return dict(self.network.initial_state)
"""

NO_STATE = """
    def get_initial_state(self):
        return {}
"""

SOFT_MODULE = """class {name}(Default{algorithm}TorchRLModule):
    def __init__(self, *args, **kwargs):
        TorchRLModule.__init__(self, *args, **kwargs | {{"catalog_class": None}})

    def setup(self):
        # Each network stands whole where RLlib has an encoder, so the heads have nothing left to do.
        self.twin_q, self.action_dist_cls = {twin}, {distribution}
        self.pi_encoder, self.pi = {name}Network(), nn.Identity()
        self.qf_encoder, self.qf = {name}Critic(), nn.Identity()
"""

TWIN = "        self.qf_twin_encoder, self.qf_twin = {name}Critic(), nn.Identity()\n"

LONE_DISCRETE_CRITIC = """
    def _forward_train(self, batch):
        # With Discrete actions the loss reads a twin's values even where there is no twin.
        outputs = super()._forward_train(batch)
        return outputs | {"qf_twin_preds": outputs["qf_preds"]}
"""
