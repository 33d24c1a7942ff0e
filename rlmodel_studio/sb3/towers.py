"""The layers that every family is made of. Their sizes are read from the tensors' shapes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rlmodel_studio.network import layers
from rlmodel_studio.network.graph import Fragment, Label, Shape
from rlmodel_studio.network.tracing import ShapeError, Tensor
from rlmodel_studio.policy.blueprint import LayerNames
from rlmodel_studio.sb3.preprocessing import is_image
from rlmodel_studio.spaces.model import Discrete, Leaf, MultiDiscrete
from rlmodel_studio.spaces.structure import Path

_NATURE_CNN = {0: (8, 4), 2: (4, 2), 4: (3, 1)}  # kernel and stride, by the place in `cnn`
_LSTM_PARTS = {"kernel": "weight_ih", "recurrent_kernel": "weight_hh", "bias": "bias_ih", "recurrent_bias": "bias_hh"}


@dataclass(frozen=True)
class Part:
    """One leaf of the saved space."""

    path: Path  # in the observation that the steps give
    key: str | None  # in a Dict
    leaf: Leaf
    is_channels_last: bool  # unlike the saved space


@dataclass(frozen=True)
class Extraction:
    """How an observation becomes features."""

    parts: tuple[Part, ...]  # in the saved order
    scales_images: bool
    traced: Mapping[str, Fragment] = field(default_factory=dict)  # the user's extractors, by their stored name

    def encoded(self, part: Part, x: Tensor) -> Tensor:
        """A leaf as `preprocess_obs` gives it."""
        leaf, suffix = part.leaf, f"_{part.key}" if part.key else ""
        if isinstance(leaf, Discrete | MultiDiscrete):
            with x.tracer.layer(Label(f"one_hot{suffix}"), "OneHot"):
                return layers.one_hot(x, [range(n) for n in ((leaf.n,) if isinstance(leaf, Discrete) else leaf.sizes)])
        if self.scales_images and is_image(leaf):
            with x.tracer.layer(Label(f"scale{suffix}", config_key="normalize_images"), "Scale"):
                return x.cast() / 255.0
        return x.cast()


@dataclass
class Tower:
    """A chain of layers. Its roles are numbered as RLlib's are, so that the layers of the two frameworks match."""

    shapes: Mapping[str, Shape]
    names: LayerNames  # here by the role of each tensor
    activation: str
    role: str
    depth: int = 0

    def branch(self, role: str) -> "Tower":
        return replace(self, role=role)

    def size(self, name: str, axis: int = 0) -> int:
        if len(self.shapes.get(name, ())) <= axis or not all(self.shapes[name]):
            raise ShapeError(f"the tensor {name} is missing or empty")
        return self.shapes[name][axis]

    def dense(self, x: Tensor, name: str, activation: str = "linear", role: str | None = None) -> Tensor:
        label = self._label(name, role)
        return layers.dense(x, label, self.size(f"{name}.weight"), activation, f"{name}.bias" in self.shapes)

    def places(self, name: str) -> list[str]:
        """The dense layers of a Sequential, in which an activation follows each."""
        found: list[str] = []
        while f"{name}.{2 * len(found)}.weight" in self.shapes:
            found.append(f"{name}.{2 * len(found)}")
        return found

    def hidden(self, x: Tensor, places: list[str]) -> Tensor:
        for place in places:
            name, _, number = place.rpartition(".")
            self.names.stored[f"{self.role}/{self.depth}/leak"] = f"{name}.{int(number) + 1}.weight"
            x = self.dense(x, place, self.activation)
        return x

    def mlp(self, x: Tensor, name: str, head_role: str, head_activation: str = "linear") -> Tensor:
        """A Sequential whose last layer is the head."""
        *hidden, head = self.places(name) or [name]  # an early ARSLinearPolicy is that layer alone
        return self.dense(self.hidden(x, hidden), head, head_activation, head_role)

    def lstm(self, x: Tensor, name: str) -> Tensor:
        number = 0
        while number == 0 or f"{name}.weight_hh_l{number}" in self.shapes:
            role = f"{self.role}/lstm" + (f"/{number}" if number else "")
            self.names.stored |= {f"{role}/{part}": f"{name}.{own}_l{number}" for part, own in _LSTM_PARTS.items()}
            label = Label(f"{name}.l{number}" if number else name, role, "lstm_hidden_size")
            x = layers.lstm(x, label, self.size(f"{name}.weight_hh_l{number}", 1), two_biases=True)
            number += 1
        return x

    def features(self, encoded: list[Tensor], extraction: Extraction, name: str) -> Tensor:
        """What the extractor that is stored under this name makes of the encoded leaves."""
        pairs = list(zip(extraction.parts, encoded, strict=True))
        if fragment := extraction.traced.get(name):
            given = [x.transpose(0, 3, 1, 2) if part.is_channels_last else x for part, x in pairs]
            return given[0].tracer.graft(fragment, dict(enumerate(given)))["features"].flatten()
        vectors = []
        for part, x in pairs:
            own = name if part.key is None else f"{name}.extractors.{part.key}"
            if f"{own}.cnn.0.weight" in self.shapes and len(x.shape) == 4:
                vectors.append(self._nature_cnn(x if part.is_channels_last else x.transpose(0, 2, 3, 1), own))
            else:
                vectors.append(layers.flatten(x, part.is_channels_last))
        return layers.join(vectors)

    def _nature_cnn(self, x: Tensor, name: str) -> Tensor:
        for place, (kernel, stride) in _NATURE_CNN.items():
            spec = layers.Filter(self.size(f"{name}.cnn.{place}.weight"), (kernel, kernel), (stride, stride))
            x = layers.conv2d(x, self._label(f"{name}.cnn.{place}"), spec, "relu")
        return self.dense(layers.flatten(x, channels_first=True), f"{name}.linear.0", "relu")

    def _label(self, name: str, role: str | None = None) -> Label:
        if role is None:
            role, self.depth = f"{self.role}/{self.depth}", self.depth + 1
        self.names.stored |= {f"{role}/kernel": f"{name}.weight", f"{role}/bias": f"{name}.bias"}
        return Label(name, role)
