"""The six directions of arctic/test: python -m benchmarks.quality RUN"""

import argparse
import tempfile
from itertools import permutations
from pathlib import Path

import rhythmsplit
from benchmarks.data import TEST, TRAIN, clips_of
from benchmarks.judging import add_skip, judge
from rhythmsplit.config_file import parse_override
from rhythmsplit.utils.parallel import thread_map


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?")
    parser.add_argument("--set", action="append", default=[], help="key.path=value")
    parser.add_argument("--reference", action="store_true", help="the target's reading, not --to")
    parser.add_argument("--unknown-source", action="store_true", help="leave out --from")
    parser.add_argument("--aspects")
    parser.add_argument("--loudness", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--vocoder", default="")
    parser.add_argument("--every", type=int, default=1, help="take one sentence in this many")
    add_skip(parser)
    parser.add_argument("--out", type=Path, help="keep the audio here")
    args = parser.parse_args()
    settings = dict(map(parse_override, args.set))
    converter = rhythmsplit.load(
        args.run, precision=args.precision, vocoder=args.vocoder, settings=settings
    )
    clips = clips_of(TEST)

    with tempfile.TemporaryDirectory() as scratch:
        out = args.out or Path(scratch)

        def convert(case: tuple[Path, str]) -> tuple[bool, bool]:
            path, target = case
            result = converter.convert(
                path,
                None if args.reference else target,
                reference=TEST / target / path.name if args.reference else None,
                from_voice=None if args.unknown_source or not args.run else path.parent.name,
                aspects=args.aspects,
                loudness=args.loudness,
            )
            result.save(out / target / path.parent.name / f"{path.stem}.wav")
            return bool(result.warnings), result.reference_mode == "same"

        cases = [
            (path, target)
            for source, target in permutations(clips, 2)
            for path in clips[source][:: args.every]
        ]
        warned, aligned = map(sum, zip(*thread_map(convert, cases), strict=True))
        print(judge(out, TEST, TRAIN, args.skip) | {"warned": warned, "aligned": aligned})


if __name__ == "__main__":
    main()
