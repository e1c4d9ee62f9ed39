"""Split speech into content, timbre, pitch and rhythm, and change any of the last three."""

import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from rhythmsplit.editing.edits import Edit
from rhythmsplit.errors import RhythmSplitError
from rhythmsplit.legacy import MovedModules
from rhythmsplit.registry import load_plugins, register

if TYPE_CHECKING:
    from rhythmsplit.analysis.analysis import Analysis
    from rhythmsplit.config import Precision
    from rhythmsplit.conversion.converter import Converter
    from rhythmsplit.conversion.result import Conversion
    from rhythmsplit.conversion.retimer import Retimer
    from rhythmsplit.editing.stimuli import Stimulus
    from rhythmsplit.segmentation.result import Segmentation
    from rhythmsplit.segmentation.tables import Tables

__version__ = "0.3.0"
__all__ = [
    "Edit",
    "RhythmSplitError",
    "__version__",
    "analyse",
    "continuum",
    "convert",
    "edit",
    "load",
    "load_plugins",
    "measure",
    "register",
    "segment",
]

sys.meta_path.append(MovedModules())


@overload
def load(run: None = None, **options: Any) -> "Retimer": ...


@overload
def load(run: str | Path, **options: Any) -> "Converter": ...


def load(  # type: ignore[misc]  # The overloads leave the keywords to this signature.
    run: str | Path | None = None,
    *,
    device: str = "auto",
    precision: "Precision" = "auto",
    vocoder: str | Path = "",
    vocoder_config: str | Path = "",
    plugin: str | Path | Iterable[str | Path] = (),
    settings: Mapping[str, Any] | None = None,
) -> "Retimer":
    """Open a run's exported model for converting.

    Args:
        run: the run's folder, its `model` folder, or "base". With none, the base model and its
            teacher are loaded only if a reference's timbre is asked for.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: of the teacher.
        vocoder: for models that write a mel: "griffin-lim", a run that trained a vocoder, or a
            HiFi-GAN generator checkpoint.
        vocoder_config: HiFi-GAN's JSON, if it does not lie beside the checkpoint.
        plugin: the files or modules that define any parts which are not built in.
        settings: replacements for those that act when converting, as {"rhythm.repair_gain": 0}.
    """
    load_plugins(plugin)
    if run is None:
        from rhythmsplit.config import Config
        from rhythmsplit.config_file import with_values
        from rhythmsplit.config_inert import warn_of_inert
        from rhythmsplit.conversion.retimer import Retimer
        from rhythmsplit.pretrained import BASE

        base = partial(load, BASE, device=device, precision=precision, settings=settings)
        config = with_values(Config(), settings) if settings else Config()
        warn_of_inert(settings or (), config)
        return Retimer(config, base)

    from rhythmsplit.conversion.converter import Converter
    from rhythmsplit.models.bundle import load_bundle

    bundle = load_bundle(run).with_settings(settings or {})
    return Converter(bundle, device, precision, vocoder, vocoder_config)


def convert(audio: Any, **options: Any) -> "Conversion":
    """Convert a recording with no model of your own.

    Args:
        audio: a path, a file's bytes, or (samples, sample rate).
        **options: `reference` with `aspects`; `speed`, `pitch_shift`, `duration`, `timing` with
            `timing_from`, `strength` and `output_rate`.
    """
    return load().convert(audio, **options)


def segment(
    audio: Any,
    model: "Retimer | None" = None,
    *,
    method: str | Path = "phones",
    seed: int = 0,
    q: float | None = None,
    text: str = "",
    lexicon: str | Path | None = None,
) -> "Segmentation":
    """Find a recording's phones and syllables, and with a transcript its words.

    Args:
        audio: a path, a file's bytes, or (samples, sample rate).
        model: from `load`, to give each segment one of its units.
        method: what cuts the `units` tier: "phones", "units", "segment_np" or a plugin's.
            Or the run of a labeller that you have fine-tuned.
        seed: of segment_np's draws.
        q: a fixed quantile instead of them.
        text: its English transcript, to align.
        lexicon: a file of words that the dictionary lacks, each with its ARPAbet phones.
    """
    from rhythmsplit.segmentation.result import Segmentation

    result = Segmentation.of(audio, (model or load()).analyser, method, seed, q)
    if not text:
        return result
    from rhythmsplit.words.finding import WordFinder

    aligner = WordFinder(Path(lexicon) if lexicon else None).aligner
    return result.with_words(lambda analysis: aligner(analysis, text, result.name))


def measure(
    *inputs: str | Path,
    out: str | Path | None = None,
    against: str | Path | None = None,
    model: "Retimer | None" = None,
    method: str | Path = "phones",
    from_labels: bool = False,
    **options: Any,
) -> "Tables":
    """The rhythm measures of many recordings, as rows for each clip and each speaker.

    Args:
        *inputs: recordings, folders or lists; or label files, whose own phones are measured.
        out: a folder for a TextGrid each, `clips.csv` and `speakers.csv`.
        against: a folder of labels, laid out as the recordings are, to score boundaries against.
        model: as for `segment`.
        method: likewise.
        from_labels: measure a folder's label files, although it has audio too.
        **options: `tier` and `vowels` of the labels, the `tolerance_s` of a match, the corpus's
            `layout`, the column to compare groups `by`, `align` with any `lexicon` or else `words`,
            as `segment` takes them, and `overwrite`, to replace files that are not ours.
    """
    from rhythmsplit.segmentation.corpus import CorpusJob
    from rhythmsplit.segmentation.result import Segmentation, with_method
    from rhythmsplit.utils.files import as_path

    folder, labels = (as_path(path, "out or against") if path else None for path in (out, against))
    analyser, name = with_method((model or load()).analyser, method)
    segmenting = partial(Segmentation.of, analyser=analyser, method=name)
    job = CorpusJob(segmenting, folder, against=labels, **options)
    return job.run(inputs, from_labels)


def analyse(audio: Any, text: str = "", *, lexicon: str | Path | None = None) -> "Analysis":
    """Take a recording apart, with its words, for any number of edits.

    Args:
        audio: a path, a file's bytes, or (samples, sample rate).
        text: its English transcript. A TextGrid or `.wrd` of words beside it is used instead.
        lexicon: a file of words that the dictionary lacks, each with its ARPAbet phones.
    """
    from rhythmsplit.audio.reader import Recording
    from rhythmsplit.words.finding import WordFinder

    analysis, finder = load().analyse(audio), WordFinder(Path(lexicon) if lexicon else None)
    analysis.labels = finder.labels_of(analysis, Recording(audio).name, text)
    return analysis


def edit(analysis: "Analysis", *edits: Edit, **one: Any) -> "Stimulus":
    """Make a stimulus, from any `edits` together, or from one edit's fields as keywords."""
    from rhythmsplit.editing.stimuli import Stimulus

    return Stimulus.of(analysis, [*edits, *([Edit(**one)] if one else [])])


def continuum(first: "Stimulus", last: "Stimulus", steps: int) -> list["Stimulus"]:
    """Even steps from one stimulus to another of the same analysis, with both among them."""
    if first.source is not last.source:
        raise RhythmSplitError(
            "A continuum's ends are edits of one analysis. For another reading, edit with like=."
        )
    return first.steps_to(last, steps)
