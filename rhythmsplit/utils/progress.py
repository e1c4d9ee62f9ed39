"""Progress bars with the time left, which stay quiet in log files."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(
    items: Iterable[Any] | None = None, label: str = "", *, hidden: bool = False, **options: Any
) -> Any:
    """A tqdm bar that appears after a second of work. Setting our logger to WARNING hides it."""
    return tqdm(
        items,
        desc=label,
        delay=1.0,
        mininterval=0.2 if sys.stderr.isatty() else 10.0,
        dynamic_ncols=True,
        disable=hidden or logging.getLogger("rhythmsplit").level > logging.INFO,
        **options,
    )
