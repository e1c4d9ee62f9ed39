"""The default model's voices: speaking as one or as a blend, and fitting a new one.

The encoder gives a new voice its start. A network with a table starts from its nearest voice, and a
ridge regression moves its output layer toward what that missed. The voice and the layers then
train on the speech's envelope and wave, for a few small steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio import world
from rhythmsplit.audio.frames import SAMPLE_RATE, sharpen
from rhythmsplit.audio.pulses import locked_pulse_train
from rhythmsplit.data.makers import bandwidth_hz, samples_of
from rhythmsplit.models.converter.items import (
    LOUDNESS_DB,
    at_usual_loudness,
    is_loud,
    pitch_input,
    room_of,
)
from rhythmsplit.models.converter.network import KEPT_FRAMES, Embedding
from rhythmsplit.models.synthesis.synthesiser import Excitation, draw_excitation, widened
from rhythmsplit.models.synthesis.training import EnvelopeModel
from rhythmsplit.prosody.pitch import PitchProfile
from rhythmsplit.utils.devices import choose_dtype
from rhythmsplit.utils.parallel import progress

WORLD_SHARPENING = 0.4  # Regression smears onsets. More than this costs likeness.
RIDGE = 3000.0
ATTENDED_FRAMES = 96
WAVE_RANGE_DB = 35.0  # Quieter frames hold more of the room than of the voice.
NARROWEST_HZ = 3400.0  # a telephone's


@dataclass(frozen=True)
class KeptVoice:
    model: EnvelopeModel
    row: int
    pitch: PitchProfile  # The network takes F0 as a score within this.

    def embedding(self, remove: str) -> Embedding:
        """With the timbre removed, it is the mean of the table's voices, or no reference at all."""
        model, network = self.model, self.model.network
        if not network.encoder:
            mean = Embedding(model.tensor(np.ones(len(network.voices))) / len(network.voices))
            return mean if remove == "timbre" else network.embedding(self.row)
        room = model.tensor(np.array([model.settings.quiet_db, model.settings.decay_db]))
        if remove == "timbre":
            kept = network.vectors, network.means, network.memories
            vector, mean, memory = (part.new_zeros(1, *part.shape[1:]) for part in kept)
            return Embedding(vector, mean, memory, room)
        voice = network.embedding(self.row)
        return voice._replace(room=room.maximum(voice.room))

    def predict(
        self, content: Tensor, f0_hz: np.ndarray, remove: str, excitation: Excitation | None
    ) -> tuple[Tensor, ...]:
        """The network's output; and with a synthesiser, its controls, bandwidth and contour."""
        model, network, voice = self.model, self.model.network, self.embedding(remove)
        hidden, output = network(content, model.tensor(pitch_input(f0_hz, self.pitch)), voice)
        if not (model.synthesiser and excitation):
            return (output[0],)
        bandwidth_hz = output.new_tensor(SAMPLE_RATE / 2)
        if not network.encoder:
            bandwidth_hz = voice.vector[0] @ model.synthesiser.bandwidths_hz
        elif f0_hz.any():
            log_f0, voiced = excitation.contour.split(1, dim=-1)
            voiced = voiced.maximum(network.voicing(hidden) > 0)
            excitation = excitation._replace(contour=torch.cat([log_f0, voiced], dim=-1))
        controls = model.synthesiser.controls(hidden, voice.vector, excitation)
        return output[0], controls, bandwidth_hz, excitation.contour


@dataclass(frozen=True)
class Blend:
    """One voice, or the weighted mean of what several predict."""

    voices: Sequence[KeptVoice]
    weights: Sequence[float]

    @torch.inference_mode()
    def decode(
        self, codes: np.ndarray, f0_hz: np.ndarray, remove: str = ""
    ) -> world.WorldFrames | np.ndarray:
        """(frames, channels) codes and a contour as a wave, or with no synthesiser for WORLD."""
        model = self.voices[0].model  # Fitting a voice leaves the bottleneck as it is.
        content = model.network.content(model.tensor(codes) * (remove != "content"))
        return self.speak(content, f0_hz, remove)

    @torch.inference_mode()
    def speak(
        self, content: Tensor, f0_hz: np.ndarray, remove: str = ""
    ) -> world.WorldFrames | np.ndarray:
        """Likewise, from the (1, frames, bottleneck) content code."""
        model = self.voices[0].model
        synthesiser = model.synthesiser
        widening = float(np.dot([one.model.settings.widening for one in self.voices], self.weights))
        excitation = synthesiser.excitation_for(f0_hz) if synthesiser else None
        predicted = [voice.predict(content, f0_hz, remove, excitation) for voice in self.voices]
        output, *rest = (
            torch.stack(parts, dim=-1) @ model.tensor(np.array(self.weights))[0]
            for parts in zip(*predicted, strict=True)
        )
        if not (synthesiser and excitation):
            frames = model.target.frames(output, f0_hz, widening)
            return replace(frames, envelope=sharpen(frames.envelope, WORLD_SHARPENING))
        controls, bandwidth_hz, contour = rest
        envelope = model.target.envelope(output).cpu().numpy()
        envelope = widened(envelope, f0_hz, widening, bool(synthesiser.refiner))
        inputs = model.tensor(envelope), controls, excitation._replace(contour=contour)
        return synthesiser.sound(*inputs, float(bandwidth_hz))[0].cpu().numpy()


class FitRecipe(NamedTuple):
    batch_size: int
    crop_frames: int
    voice: tuple[str, ...]  # the voice's own few weights, by their names' beginnings
    voice_rate: float
    layers: tuple[str, ...]
    layer_rate: float
    wave_weight: float = 1.0  # of the waves' spectral loss, beside the envelope's


NETWORK = ("network.blocks", "network.output")
LAYERS = (*NETWORK, "synthesiser.blocks", "synthesiser.output")
ENCODED_FIT = FitRecipe(4, 40, ("network.vectors", "network.means"), 8e-3, LAYERS, 1.2e-3)
# Fitting spectra would undo what the discriminators taught a refined synthesiser, so it is frozen.
REFINED_FIT = FitRecipe(8, 40, ENCODED_FIT.voice, 8e-3, NETWORK, 1e-3, 0.25)
TABLE_VOICE = ("network.voices", "synthesiser.voices", "synthesiser.output.bias")
TABLE_FIT = FitRecipe(10, 32, TABLE_VOICE, 7e-3, (*LAYERS, "network.input", "synthesiser"), 4e-4)


class VoiceSample:
    """All of a voice's speech, as the (frames, channels) tensors that `model` takes."""

    @torch.no_grad()
    def __init__(
        self, model: EnvelopeModel, clips: Sequence[Analysis], pitch: PitchProfile
    ) -> None:
        self.model, self.clips = model, clips
        self.content = model.network.content(self.joined([clip.codes for clip in clips]))
        self.pitch = self.joined([pitch_input(clip.f0, pitch) for clip in clips])
        self.world = model.target.standardise(
            self.joined([at_usual_loudness(clip.envelope, clip.level) for clip in clips]),
            self.joined([clip.aperiodicity for clip in clips]),
        )
        self.is_loud = self.joined([is_loud(clip.level) for clip in clips])
        self.loud = self.is_loud.nonzero()[:, 0]
        if encoder := model.network.encoder:
            room = model.tensor(np.median([room_of(clip.level) for clip in clips], axis=0))
            frames = (part[self.loud][None] for part in (self.content, self.world, self.pitch))
            self.embedding: Embedding = encoder(*frames, room)

    def joined(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return self.model.tensor(np.concatenate(arrays))[0]

    @torch.no_grad()
    def keep_as(self, row: int) -> None:
        """Store what the encoder made of it, as one of the model's voices."""
        network = self.model.network
        vector, mean, memory, room = (part[0] for part in self.embedding)
        network.vectors[row], network.means[row], network.rooms[row] = vector, mean, room
        network.memories[row] = memory[np.arange(KEPT_FRAMES) * len(memory) // KEPT_FRAMES]

    @torch.no_grad()
    def missed_by(self, row: int) -> tuple[Tensor, Tensor]:
        """A kept voice's last layer for the loud frames, and what its output misses of them."""
        network = self.model.network
        hidden, output = network(self.content[None], self.pitch[None], network.embedding(row))
        return hidden[0, self.loud], (self.world - output[0])[self.loud]

    def nearest_voice(self) -> int:
        misses = (self.missed_by(row)[1] for row in range(self.model.sizes.num_voices))
        errors = (self.model.target.frame_error(missed, missed.mean(dim=0)) for missed in misses)
        return int(np.argmin([float(error.mean()) for error in errors]))

    def regress_output(self) -> None:
        """Move the output layer toward this voice, and the further, the more speech there is."""
        hidden, missed = self.missed_by(0)
        missed[:, 0] -= missed[:, 0].mean()  # The recording's gain is no part of the voice.
        # On the CPU, because MPS cannot multiply over more than 32,767 frames.
        states = functional.pad(hidden, (0, 1), value=1.0).cpu()
        penalty = RIDGE * torch.eye(states.shape[1])
        penalty[-1, -1] = 1  # Even a moment of speech shows the mean.
        correction = torch.linalg.solve(states.T @ states + penalty, states.T @ missed.cpu())
        self.model.network.output.weight.add_(correction[:-1].T.to(hidden))
        self.model.network.output.bias.add_(correction[-1].to(hidden))
        self.world[:, 0] -= self.missed_by(0)[1][:, 0].mean()


class RecordedWaves:
    """A sample's waves at the usual loudness, and the excitation that would match them."""

    def __init__(self, sample: VoiceSample, rate: int, rng: np.random.Generator) -> None:
        waves, drawn, clips = [], [], sample.clips
        for clip in clips:
            wave = samples_of(clip, rate)
            pulses = locked_pulse_train(wave.ravel(), clip.f0, rate).reshape(wave.shape)
            waves.append(wave * 10 ** ((LOUDNESS_DB - clip.loudness_db) / 20))
            drawn.append(draw_excitation(clip.f0, pulses, rng))
        self.sources = [sample.joined([one[name] for one in drawn]) for name in Excitation._fields]
        is_loud = sample.joined([one.level > one.loudness_db - WAVE_RANGE_DB for one in clips])
        self.is_loud = is_loud[:, None]
        self.wave = sample.joined(waves) * self.is_loud
        # A band that the recording lacks is no part of the voice.
        top_hz = max(bandwidth_hz(wave, rate, NARROWEST_HZ) for wave in waves)
        self.top_hz = is_loud.new_tensor([top_hz])


@torch.enable_grad()
def fit_voice(sample: VoiceSample, steps: int) -> None:
    """Make the sample the one voice of its model, which is changed in place."""
    model, network, rng = sample.model, sample.model.network, np.random.default_rng(0)
    if network.encoder:
        recipe = REFINED_FIT if model.settings.refiner else ENCODED_FIT
        sample.keep_as(0)
    else:
        recipe = TABLE_FIT
        sample.regress_output()
    if not steps:
        return
    frames, synthesiser = min(recipe.crop_frames, len(sample.world)), model.synthesiser
    sample_rate = model.sample_rate(model.settings)
    recorded = RecordedWaves(sample, sample_rate, rng) if synthesiser else None

    def speak(count: int) -> tuple[Tensor, Tensor, Tensor]:
        """For `count` random crops: the envelope's error, and the made and the real waves."""
        starts = rng.integers(len(sample.world) - frames + 1, size=(count, 1))
        at = torch.from_numpy(starts + np.arange(frames)).to(model.device)
        content, voice = sample.content[at], network.embedding(0)
        if network.encoder:
            # A crop would find its own envelope in the memory, so it attends to frames elsewhere.
            distances = (sample.loud - at[:, frames // 2, None]).abs().clamp_max(frames)
            order = (distances + model.tensor(rng.random(distances.shape))[0]).argsort(
                descending=True
            )
            voice = voice._replace(memory=sample.embedding.memory[0, order[:, :ATTENDED_FRAMES]])
        else:
            content = content + model.tensor(rng.normal(0, model.settings.noise, content.shape))[0]
        hidden, output = network(content, sample.pitch[at], voice)
        error = (model.target.frame_error(output, sample.world[at]) * sample.is_loud[at]).mean()
        if not (synthesiser and recorded):
            return error, error, error
        excitation, real = Excitation(*(one[at] for one in recorded.sources)), recorded.wave[at]
        made = synthesiser(hidden, model.target.envelope(output), voice.vector, excitation)
        return error, (made.view_as(real) * recorded.is_loud[at]).flatten(1), real.flatten(1)

    if recorded and not network.encoder:  # A table's voices are as loud as their recordings were.
        _, made, real = speak(3 * recipe.batch_size)
        recorded.wave *= made.norm() / (real.norm() + 1e-9)
    rates = [recipe.voice_rate, recipe.layer_rate]
    groups: list[dict[str, list[Tensor]]] = [{"params": []}, {"params": []}]
    for name, weight in model.state_dict(keep_vars=True).items():
        if name.startswith(recipe.voice + recipe.layers) and not name.endswith("_hz"):
            groups[0 if name.startswith(recipe.voice) else 1]["params"].append(
                weight.requires_grad_()
            )
    optimiser = torch.optim.Adam(groups, betas=(0.8, 0.99), fused=True)
    is_cast = bool(network.encoder) and choose_dtype(model.device) == torch.bfloat16
    for step in progress(range(steps), "Fitting the voice", unit="step"):
        for options, rate in zip(optimiser.param_groups, rates, strict=True):
            options["lr"] = rate * (1 - step / steps)
        with torch.autocast(model.device.type, torch.bfloat16, is_cast):
            loss, made, real = speak(recipe.batch_size)
            if recorded:
                spectral = model.losses(made, real, recorded.top_hz)["spectral"].mean()
                loss = loss + recipe.wave_weight * spectral
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    for weight in model.state_dict(keep_vars=True).values():
        weight.requires_grad_(False)
