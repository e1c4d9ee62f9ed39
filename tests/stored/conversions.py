"""The conversions that `0.3.0-kinds/spoken/` holds, as release 0.3.0 made them."""

from pathlib import Path

import rhythmsplit

KINDS = Path(__file__).with_name("0.3.0-kinds")
SOURCE, READING = KINDS / "low.wav", KINDS / "high.wav"
KNOWN = {"from_voice": "low", "to": "high"}
# By name: the run, and the options.
CONVERSIONS = {
    "default": ("../0.3.0", KNOWN),
    "default-blend": ("../0.3.0", {"to": "high=1,low=2"}),
    "quick": ("quick", KNOWN),
    "enrolled": ("enrolled", {"to": "mid"}),
    "speechsplit": ("speechsplit", KNOWN | {"reference": READING, "reference_mode": "same"}),
    "autopst": ("autopst", KNOWN),
    "sea": ("sea", KNOWN),
}


def convert(name):
    run, options = CONVERSIONS[name]
    return rhythmsplit.load(KINDS / run).convert(SOURCE, **options)
