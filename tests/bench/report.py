"""The rows of the table, one constructor for each kind of target."""

from dataclasses import dataclass

from measure import Timing

HEADER = "| Case | delegate | Compared with | Ratio | Target | Met |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    case: str
    ours: str
    other: str
    ratio: str
    target: str
    met: bool

    def __str__(self) -> str:
        cells = (self.case, self.ours, self.other, self.ratio, self.target, "yes" if self.met else "**no**")
        return f"| {' | '.join(cells)} |"


def faster(case: str, ours: Timing, peer: Timing, times: float) -> Row:
    ratio = peer.wall / ours.wall
    return Row(case, str(ours), f"Python tool: {peer}", f"{ratio:.1f}x faster", f"{times:g}x", ratio >= times)


def within(case: str, ours: Timing, name: str, other: Timing, times: float) -> Row:
    ratio = ours.wall / other.wall
    return Row(case, str(ours), f"{name}: {other}", f"{ratio:.1f}x", f"at most {times:g}x", ratio <= times)


def memory_under(case: str, ours: float, peer: float, limit: float) -> Row:
    ratio = f"{peer / ours:.1f}x less"
    return Row(case, f"{ours:.1f} MB", f"Python tool: {peer:.1f} MB", ratio, f"under {limit:g} MB", ours < limit)


def memory_within(case: str, ours: float, name: str, other: float, times: float) -> Row:
    ratio = ours / other
    return Row(
        case, f"{ours:.1f} MB", f"{name}: {other:.1f} MB", f"{ratio:.1f}x", f"at most {times:g}x", ratio <= times
    )
