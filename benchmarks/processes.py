"""Time the program as a user starts it."""

import os
import subprocess
import sys
import time
from pathlib import Path


def timed_run(*arguments: object, status: int = 0, checkout: Path = Path()) -> tuple[float, float]:
    """Seconds from start to exit of `python main.py`, and its peak memory in GB (on Linux)."""
    started = time.perf_counter()
    command = [sys.executable, "main.py", *map(str, arguments)]
    process = subprocess.Popen(
        command, cwd=checkout, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, ending, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(ending) == status, command
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9
