"""The validation pictures as a looping GIF."""

import re
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from rhythmsplit.utils.files import atomic_path

PICTURE_NAME = re.compile(r"\D*(\d+)\.png")
FRAME_MS = 200
MAX_FRAMES = 150


def generate_timelapse_gif(folder: str | Path, out: str | Path | None = None) -> Path | None:
    """Join `folder`'s numbered PNGs in step order, thinning a long run. None if there are none."""
    folder = Path(folder)
    numbered = ((PICTURE_NAME.fullmatch(path.name), path) for path in folder.glob("[!.]*.png"))
    paths = [path for _, path in sorted((int(match[1]), path) for match, path in numbered if match)]
    frames = _read_in_turn(paths[:: -(len(paths) // (MAX_FRAMES + 1) + 1)][::-1])
    if (first := next(frames, None)) is None:
        return None
    out = Path(out) if out else folder / "timelapse.gif"
    with atomic_path(out) as scratch:
        first.save(scratch, "GIF", save_all=True, append_images=frames, duration=FRAME_MS, loop=0)
    return out


def _read_in_turn(paths: list[Path]) -> Iterator[Image.Image]:
    size = None
    for path in paths:
        try:
            with Image.open(path) as image:
                size = size or image.size
                frame = image.convert("RGB").resize(size)
        except OSError:
            continue  # not a picture
        yield frame.quantize(128, Image.Quantize.FASTOCTREE)
