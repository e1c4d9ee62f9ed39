"""python -m recipes.labeller SPEECH --out FOLDER

Writes model-labelled phones for the public speech that the shipped labeller learns from, and
`list.csv` for `--data`. It resumes. Needs pocketsphinx, and espeak-ng on the path.
"""

import argparse
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from typing import NamedTuple

import torch

from recipes.labeller.aligning import align, transcribe
from recipes.labeller.refining import Aligned, fit_gaussians, realigned
from rhythmsplit.audio.files import AUDIO_SUFFIXES, load_audio
from rhythmsplit.corpus.lists import write_csv
from rhythmsplit.labels.files import read_tiers, textgrid
from rhythmsplit.utils.files import read_text, write_text
from rhythmsplit.utils.parallel import count_workers, progress

# The recordings under SPEECH, and their language. Each corpus has a `transcripts.tsv`.
SPEAKERS = {
    ("learners/train", "*"): "en-us",
    ("fullband/train", "nathalie"): "nl",
    ("fullband/train", "flemishguy"): "nl",
    ("many", "*"): "en-us",
}
REFINEMENTS = 2


class Clip(NamedTuple):
    path: Path
    speaker: str
    language: str
    transcript: str
    out: Path

    def textgrid(self, *folders: str) -> Path:
        return self.out.joinpath(*folders, self.speaker, self.path.name).with_suffix(".TextGrid")


def find_clips(speech: Path, out: Path) -> list[Clip]:
    clips = []
    for (corpus, speakers), language in SPEAKERS.items():
        lines = read_text(speech / corpus / "transcripts.tsv").splitlines()
        transcripts = dict(line.split("\t") for line in lines)
        for path in sorted((speech / corpus).glob(f"{speakers}/*")):
            if path.suffix in AUDIO_SUFFIXES:
                speaker = f"{corpus.split('/')[0]}-{path.parent.name}"
                transcript = transcripts.get(f"{path.parent.name}/{path.name}", "")
                clips.append(Clip(path.resolve(), speaker, language, transcript, out))
    return clips


def aligned(clip: Clip) -> Aligned | None:
    wave, stored = load_audio(clip.path), clip.textgrid(".aligned")
    if not stored.exists():
        phones = align(wave, clip.transcript or transcribe(wave), clip.language)
        if not phones:
            return None
        write_text(stored, textgrid({"phones": phones}))
    return Aligned.of(wave, read_tiers(stored)["phones"])


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    clips = find_clips(args.speech, args.out)
    with Pool(count_workers(), torch.set_num_threads, (1,)) as pool:
        found = progress(pool.imap(aligned, clips), "Aligning", total=len(clips))
        fitting = {clip: one for clip, one in zip(clips, found, strict=True) if one}
        refined = list(fitting.values())
        for _ in progress(range(REFINEMENTS), "Refining"):
            refined = pool.map(partial(realigned, gaussians=fit_gaussians(refined)), refined)
    for clip, one in zip(fitting, refined, strict=True):
        write_text(clip.textgrid(), textgrid({"phones": one.tier()}))
    rows = [{"path": str(clip.path), "speaker": clip.speaker} for clip in fitting]
    write_csv(args.out / "list.csv", rows)
    print(f"{args.out}: labelled {len(fitting)} of {len(clips)} recordings.")


if __name__ == "__main__":
    main()
