"""What a run records as it trains: TensorBoard events, and the pictures of the time-lapse."""

from contextlib import suppress

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw
from tensorboardX import SummaryWriter

from rhythmsplit.audio.frames import SAMPLE_RATE
from rhythmsplit.utils.files import atomic_path
from rhythmsplit.utils.run_folder import RunFolder

PANEL_SIZE = (480, 150)


class Logbook:
    def __init__(self, run: RunFolder, resumed_step: int) -> None:
        self.run = run
        # Events past the checkpoint belong to steps that are about to be taken again.
        self.writer = SummaryWriter(
            str(run.events), purge_step=resumed_step + 1 if resumed_step else None
        )

    def scalars(self, values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            self.writer.add_scalar(name, value, step)

    def pictures(self, arrays: dict[str, np.ndarray], stage: str, step: int) -> None:
        """(frames, rows) arrays, stacked into one picture."""
        if not arrays:
            return
        width, height = PANEL_SIZE
        sheet = Image.new("RGB", (width, height * len(arrays)))
        for index, (name, values) in enumerate(arrays.items()):
            scale = arrays.get("real", values) if name == "predicted" else values
            shades = (np.nan_to_num(values) - scale.min()) / (np.ptp(scale) + 1e-9)
            colours = colormaps["magma"](shades.T[::-1].clip(0, 1), bytes=True)[..., :3]
            panel = Image.fromarray(colours).resize(PANEL_SIZE, Image.Resampling.NEAREST)
            self.writer.add_image(f"{stage}/{name}", np.asarray(panel), step, dataformats="HWC")
            title = f"{name}, {stage}, step {step}"
            ImageDraw.Draw(panel).text((4, 2), title, "white", stroke_width=1, stroke_fill="black")
            sheet.paste(panel, (0, index * height))

        with atomic_path(self.run.pictures / f"step-{step:08}.png") as scratch:
            sheet.save(scratch, "PNG")

    def audio(self, name: str, wave: np.ndarray, step: int, rate: int = SAMPLE_RATE) -> None:
        self.writer.add_audio(name, wave / max(1.0, np.abs(wave).max()), step, sample_rate=rate)

    def close(self) -> None:
        with suppress(OSError):  # On a full disk, the checkpoint's error is the one to show.
            self.writer.close()
