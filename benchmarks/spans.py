"""Time against the number of spans in one labelled recording: python -m benchmarks.spans"""

import tempfile
import time
from pathlib import Path

import numpy as np

import rhythmsplit
from benchmarks.data import SPEECH
from rhythmsplit.audio.files import load_audio, write_wav
from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.corpus.lists import write_csv
from rhythmsplit.labels.files import textgrid
from rhythmsplit.labels.tiers import tier_of

SPAN_S, PHONES_A_SPAN = 0.5, 6


def seconds_for(count: int, folder: Path) -> float:
    speech = load_audio(min((SPEECH / "arctic/test").rglob("*.flac")))
    write_wav(folder / "talk.wav", [np.resize(speech, round(count * SPAN_S * SAMPLE_RATE))])
    edges_s = np.linspace(0, count * SPAN_S, count * PHONES_A_SPAN + 1)
    phones = tier_of(edges_s, "cv" * (len(edges_s) // 2))
    (folder / "talk.TextGrid").write_text(textgrid({"phones": phones}))
    starts_s = np.arange(count) * SPAN_S
    rows = [{"path": "talk.wav", "start_s": at, "end_s": at + SPAN_S} for at in starts_s.tolist()]
    write_csv(folder / "list.csv", rows)
    started = time.perf_counter()
    tables = rhythmsplit.measure(folder / "list.csv", out=folder / "out", against=folder)
    assert len(tables.clips) == count, tables.problems[:1]
    return time.perf_counter() - started


def main() -> None:
    times_s = {}
    for count in (10, 500, 5000):  # The first is start-up.
        with tempfile.TemporaryDirectory() as scratch:
            times_s[count] = seconds_for(count, Path(scratch))
    print(
        f"500 spans: {times_s[500]:.1f} s; 5,000: {times_s[5000] / times_s[500]:.1f} times as long"
    )


if __name__ == "__main__":
    main()
