"""Training SpeechSplit's two networks, and its seven conversions at any length."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rhythmsplit.analysis.analysis import Analysis
from rhythmsplit.audio.frames import interpolate, smooth
from rhythmsplit.audio.mel import NUM_BANDS, SPEECHSPLIT_OFFSET
from rhythmsplit.data.batches import Batch, Drawn, Example, Needs
from rhythmsplit.data.makers import monotone
from rhythmsplit.models.base import (
    MelModel,
    MelRequest,
    MelResult,
    Sizes,
    Validation,
    VoiceAxis,
    mel_sound,
    weighted_mean,
)
from rhythmsplit.models.speechsplit import inputs
from rhythmsplit.models.speechsplit.inputs import random_positions
from rhythmsplit.models.speechsplit.networks import (
    NUM_BLOCKS,
    Generator,
    PitchConverter,
    SpeechSplitSettings,
    one_hot_bins,
)

PITCH_STAGE, GENERATOR_STAGE = "pitch_converter", "generator"
CONTEXT_FRAMES = 4  # heard either side of a piece, and dropped from its output


def _prepare(settings: SpeechSplitSettings, item: Example, drawn: Drawn) -> None:
    stored, rng = item["extras"], drawn.rng
    target = content = rhythm = inputs.own_scale(stored["mel"])
    if settings.version == "2":
        warp = rng.uniform(*inputs.WARP_RANGE) if drawn.is_training else 1.0
        content, rhythm = inputs.monotone_inputs(stored["monotone"], warp)
    if drawn.is_training and settings.perturbation:
        content, rhythm = (
            inputs.perturbed(mel, settings.perturbation, rng) for mel in (content, rhythm)
        )
    if settings.centred_mel:
        content, rhythm = inputs.centred(content), inputs.centred(rhythm)
    scores = inputs.pitch_scores(drawn.read_whole("f0"))[drawn.span]
    extras = item["extras"] = {
        "target": target,
        "rhythm": rhythm,
        "target_bins": inputs.pitch_bins(scores),
    }
    if drawn.is_training:
        width = settings.pad_length
        is_resampled = settings.resampled_rate == 1 or rng.random() < settings.resampled_rate
        if is_resampled:
            positions = random_positions(len(target), rng)[:width]
            content, scores = interpolate(content, positions), interpolate(scores, positions)
        if settings.block_resampling:
            unmoved = np.arange(width, dtype=np.float32)
            cuts = [
                random_positions(width, rng, width) if is_resampled else unmoved
                for _ in range(NUM_BLOCKS)
            ]
            extras["cuts"] = np.stack(cuts, axis=1)
    extras["content"], extras["bins"] = content, inputs.pitch_bins(scores)


@dataclass(frozen=True)
class _Inputs:
    """One recording as the three encoders take it."""

    content: np.ndarray
    rhythm: np.ndarray
    pitch: np.ndarray  # bins


class SpeechSplit(MelModel):
    Settings = SpeechSplitSettings
    ASPECTS_FROM_REFERENCE = frozenset({"rhythm", "pitch"})
    MEL_OFFSET = SPEECHSPLIT_OFFSET
    REMOVABLE = ("content", "rhythm", "pitch", "timbre")

    mel_moments: Tensor

    def __init__(self, settings: SpeechSplitSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.generator = Generator(settings, self.speaker_size)
        self.pitch_converter = PitchConverter(settings) if settings.pitch_converter_share else None
        if settings.centred_mel:
            self.add_moments("mel", NUM_BANDS)

    @classmethod
    def needs(cls, settings: SpeechSplitSettings) -> Needs:
        return Needs(
            kinds=("mel", "f0", *["monotone"] * (settings.version == "2")),
            codes=False,
            speaker_size=settings.speaker_size,
            crop_range=(settings.crop_min, settings.crop_max),
            reduction=settings.pad_length,
            prepare=partial(_prepare, settings),
        )

    def stages(self) -> dict[str, float]:
        share = self.settings.pitch_converter_share
        return {PITCH_STAGE: share, GENERATOR_STAGE: 1 - share}

    def trainable(self, stage: str) -> list[nn.Parameter]:
        return list(self.get_submodule(stage).parameters())

    def voice_axes(self) -> dict[str, VoiceAxis]:
        axis = VoiceAxis(1, self.generator.code_size)
        return {f"generator.decoder.lstm.weight_ih_l0{way}": axis for way in ("", "_reverse")}

    def _predict(self, batch: Batch, stage: str) -> tuple[Tensor, Tensor]:
        extras = batch.extras
        pitch, cuts = one_hot_bins(extras["bins"]), extras.get("cuts")
        if self.pitch_converter and stage == PITCH_STAGE:
            logits = self.pitch_converter(extras["rhythm"], pitch, cuts)
            errors = functional.cross_entropy(
                logits.transpose(1, 2), extras["target_bins"], reduction="none"
            )
            return logits, weighted_mean(errors.mean(dim=1), batch)
        mel = self._generate(extras["content"], pitch, extras["rhythm"], batch.spk_emb, cuts)
        gaps = mel - extras["target"]
        errors = gaps.square() if self.settings.mel_loss == "l2" else gaps.abs()
        return mel, weighted_mean(errors.mean(dim=(1, 2)), batch)

    def _generate(self, *parts: Tensor | None) -> Tensor:
        output = self.generator(*parts)
        if not self.settings.centred_mel:
            return output
        mean, deviation = self.mel_moments
        return mean + SPEECHSPLIT_OFFSET + deviation * output

    def forward(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        return {"loss": self._predict(batch, stage)[1]}

    def validate(self, batch: Batch, stage: str) -> Validation:
        output, loss = self._predict(batch, stage)
        real, sound = batch.extras["target"], None
        if stage == PITCH_STAGE:
            real, output = one_hot_bins(batch.extras["target_bins"]), output.softmax(dim=-1)
        else:
            sound = mel_sound(output[0] - SPEECHSPLIT_OFFSET)
        return Validation({"loss": loss}, {"real": real[0], "predicted": output[0]}, sound)

    @torch.inference_mode()
    def convert(self, request: MelRequest) -> MelResult:
        source = reference = self._inputs_of(request.clip, request.source_f0_hz)
        matching = np.arange(request.clip.num_frames, dtype=float)
        if request.reference and request.reference_frames is not None:
            reference = self._inputs_of(request.reference, request.reference_f0_hz)
            matching = request.reference_frames
        own_cuts, their_cuts = self._cuts(request.clip.level, matching, len(reference.pitch))
        content, own_rhythm, pitch, own_spans = self._pieces(source, own_cuts)
        _, their_rhythm, their_pitch, their_spans = self._pieces(reference, their_cuts)

        warnings = []
        if "pitch" in request.aspects and self.pitch_converter:
            pitch = one_hot_bins(self.pitch_converter(own_rhythm, their_pitch).argmax(dim=-1))
        elif "pitch" in request.aspects:
            warnings.append("This model has no pitch converter, so the pitch stays the source's.")
        rhythm, spans = (
            (their_rhythm, their_spans) if "rhythm" in request.aspects else (own_rhythm, own_spans)
        )
        parts = {
            "content": content,
            "pitch": pitch,
            "rhythm": rhythm,
            "timbre": self.one_hot(request.voice, len(spans)),
        }
        mels = self._generate(*(part * (name != request.remove) for name, part in parts.items()))
        mel = torch.cat([mel[span] for mel, span in zip(mels, spans, strict=True)])
        return MelResult(mel.cpu().numpy() - SPEECHSPLIT_OFFSET, warnings)

    def _inputs_of(self, clip: Analysis, f0_hz: float) -> _Inputs:
        content = rhythm = inputs.own_scale(clip.mel)
        if self.settings.version == "2":
            content, rhythm = inputs.monotone_inputs(monotone(clip, f0_hz))
        return _Inputs(content, rhythm, inputs.pitch_bins(inputs.pitch_scores(clip.f0)))

    def _cuts(
        self, level: np.ndarray, matching: np.ndarray, their_length: int
    ) -> tuple[list[int], list[int]]:
        """Matching cuts in source and reference, at quiet frames, that leave crop-sized pieces."""
        own, theirs = [0], [0]
        if max(len(level), their_length) > self.settings.pad_length:
            max_frames = max(4, self.settings.crop_max - 2 * CONTEXT_FRAMES)
            quiet = smooth(level, 3)
            while len(level) - own[-1] > max_frames or their_length - theirs[-1] > max_frames:
                reach = int(np.searchsorted(matching, theirs[-1] + max_frames, "right")) - 1
                last = max(own[-1], min(own[-1] + max_frames, reach, len(level) - 1))
                first = (own[-1] + last + 1) // 2
                own.append(first + int(quiet[first : last + 1].argmin()))
                stuck = own[-1] == own[-2]  # as over a long pause that only the reference has
                reached = theirs[-1] + max_frames if stuck else round(matching[own[-1]])
                theirs.append(min(their_length, max(theirs[-1], reached)))
        return [*own, len(level)], [*theirs, their_length]

    def _pieces(
        self, parts: _Inputs, cuts: list[int]
    ) -> tuple[Tensor, Tensor, Tensor, list[slice]]:
        """Padded content, rhythm and one-hot pitch of every piece, and where its own frames lie."""
        width = self.settings.pad_length
        starts = [max(0, cut - CONTEXT_FRAMES) for cut in cuts[:-1]]

        def stack(frames: np.ndarray) -> Tensor:
            is_centred = self.settings.centred_mel and frames.ndim == 2
            padded = np.zeros((len(starts), width, *frames.shape[1:]), frames.dtype)
            for row, start, end in zip(padded, starts, cuts[1:], strict=True):
                piece = frames[start : end + CONTEXT_FRAMES][:width]
                row[: len(piece)] = inputs.centred(piece) if is_centred and len(piece) else piece
            return torch.from_numpy(padded).to(self.device)

        spans = [
            slice(cut - start, end - start)
            for start, cut, end in zip(starts, cuts, cuts[1:], strict=False)
        ]
        return stack(parts.content), stack(parts.rhythm), one_hot_bins(stack(parts.pitch)), spans
