"""Each RLlib connector reads the whole stack's source to find its caller, which is most of the time of a restore."""

import inspect
import sys
from types import SimpleNamespace

from ray.rllib.connectors import connector_v2


def stack():
    return [None, SimpleNamespace(frame=sys._getframe(2))]


connector_v2.inspect = SimpleNamespace(**vars(inspect) | {"stack": stack})
