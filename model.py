"""The models, by the names that researchers import."""

from rhythmsplit.models.autopst.model import AutoPst
from rhythmsplit.models.autopst.network import AutoPstSettings
from rhythmsplit.models.base import MelModel, Model, Sizes
from rhythmsplit.models.decoders import DecoderInput, MelDecoder, WaveDecoder, WorldDecoder
from rhythmsplit.models.default.model import DefaultModel
from rhythmsplit.models.default.network import DefaultSettings
from rhythmsplit.models.mel_vocoder import MelVocoder
from rhythmsplit.models.registry import MODELS
from rhythmsplit.models.sea import Sea, SeaSettings
from rhythmsplit.models.speechsplit.model import SpeechSplit
from rhythmsplit.models.speechsplit.networks import Generator, PitchConverter, SpeechSplitSettings

__all__ = [
    "MODELS",
    "AutoPst",
    "AutoPstSettings",
    "DecoderInput",
    "DefaultModel",
    "DefaultSettings",
    "Generator",
    "MelDecoder",
    "MelModel",
    "MelVocoder",
    "Model",
    "PitchConverter",
    "Sea",
    "SeaSettings",
    "Sizes",
    "SpeechSplit",
    "SpeechSplitSettings",
    "WaveDecoder",
    "WorldDecoder",
]
