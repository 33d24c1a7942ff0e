"""Open, inspect and export Ray RLlib checkpoints of any release. docs/library.md describes the public names."""

from rlmodel_studio.api import check, export, open, verify
from rlmodel_studio.errors import StudioError, VerificationError

__all__ = ["StudioError", "VerificationError", "check", "export", "open", "verify"]
