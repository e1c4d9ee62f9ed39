"""The default model: its network, its training and its voices."""

from rhythmsplit.models.default.model import DefaultModel
from rhythmsplit.models.default.network import DefaultSettings

__all__ = ["DefaultModel", "DefaultSettings"]
