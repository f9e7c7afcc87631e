"""Time and memory of one command, and medians over several."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Command:
    argv: list[str]
    cwd: Path
    env: dict[str, str]
    # A run that fails early would look fast, so its output must show that it did the work.
    expect: str = ""
    may_fail: bool = False


@dataclass(frozen=True)
class Timing:
    """Seconds. CPU time counts every descendant that was waited for."""

    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{duration(self.wall)} (CPU {duration(self.cpu)})"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


@contextmanager
def running(command: Command) -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(
            command.argv, cwd=command.cwd, env=command.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process:
            yield process
        log.seek(0)
        output = log.read().decode(errors="replace")
        if not command.may_fail and (process.returncode or command.expect not in output):
            raise SystemExit(f"{' '.join(command.argv)} exited {process.returncode}:\n{output[-2000:]}")


def timed(command: Command) -> Timing:
    started = time.perf_counter()
    with running(command) as process:
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
    return Timing(wall, usage.ru_utime + usage.ru_stime)


def interleaved(rounds: int, *samplers: Callable[[], Timing]) -> list[Timing]:
    """Each sampler's median. They take turns, so that a change in the machine's load falls on all alike."""
    samples = [[sample() for sample in samplers] for _ in range(rounds)]
    return [
        Timing(statistics.median(one.wall for one in column), statistics.median(one.cpu for one in column))
        for column in zip(*samples, strict=True)
    ]


@dataclass(frozen=True)
class Peak:
    """KiB."""

    resident: int
    code: int


def peak_memory(command: Command) -> float:
    """In MB, the peak resident sizes of the tool's own processes, with the code that they share counted once.

    Git and the harness are left out. Linux only.
    """
    peaks: dict[int, Peak] = {}
    with running(command) as process:
        while process.poll() is None:
            with suppress(OSError):
                peaks |= own_peaks(process.pid)
            time.sleep(0.002)
    if not peaks:
        raise SystemExit("cannot measure memory without /proc")
    code = [peak.code for peak in peaks.values()]
    return (sum(peak.resident for peak in peaks.values()) - sum(code) + max(code)) * 1024 / 1e6


def own_peaks(launcher: int) -> dict[int, Peak]:
    """For the launcher, and for each child that runs the same program under other arguments."""
    top = Path(f"/proc/{launcher}")
    children = [int(pid) for task in top.glob("task/*/children") for pid in task.read_text().split()]

    def is_supervisor(pid: int) -> bool:
        # With the same arguments, it is a fork about to become some other program.
        child = Path(f"/proc/{pid}")
        differs = (child / "cmdline").read_bytes() != (top / "cmdline").read_bytes()
        return differs and (child / "exe").readlink() == (top / "exe").readlink()

    peaks = {}
    for pid in [launcher, *filter(is_supervisor, children)]:
        lines = (line.split() for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        # A process that has exited has neither.
        if sizes := [int(words[1]) for words in lines if words[0] in ("VmHWM:", "RssFile:")]:
            peaks[pid] = Peak(*sizes)
    return peaks
