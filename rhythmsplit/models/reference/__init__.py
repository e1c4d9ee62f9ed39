"""The base model: the default model's decoder, with a reference encoder for its voices."""

from rhythmsplit.models.reference.model import BaseModel

__all__ = ["BaseModel"]
