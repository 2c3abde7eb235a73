"""`python -m benchmarks [SUITE ...] [--quick]` prints one Markdown table of ratios.

A suite is a module in this folder with `def run(quick: bool) -> Iterator[Result]`.
"""

import argparse
import importlib
import os
from pathlib import Path

from benchmarks.timing import Result

HEADER = ("work", "rows", "calibrant", "peer", "peer's time", "ratio", "target", "memory", "note")


def main() -> None:
    # Both sides get one core, as a worker of the service does. numpy reads this when imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    known = suites()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="smaller inputs and fewer cases")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(known):
        parser.error(f"no suite called {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    print("|", " | ".join(HEADER), "|")
    print("|---|--:|--:|---|--:|--:|--:|--:|---|")
    for name in arguments.suites or known:
        for result in importlib.import_module(f"benchmarks.{name}").run(arguments.quick):
            print("|", " | ".join(cells(result)), "|", flush=True)


def suites() -> list[str]:
    modules = sorted(Path(__file__).parent.glob("*.py"))
    return [path.stem for path in modules if "\ndef run(" in path.read_text(encoding="utf-8")]


def cells(result: Result) -> list[str]:
    ratio = "" if result.ratio is None else f"{result.ratio:,.{1 if result.ratio >= 3 else 2}f}x"
    return [
        result.work,
        f"{result.rows:,}",
        duration(result.seconds),
        result.peer,
        "" if result.peer_seconds is None else duration(result.peer_seconds),
        f"**{ratio}, short**" if result.falls_short else ratio,
        "" if result.target is None else f"{result.target:.2g}x",
        "" if result.peak_bytes is None else f"{result.peak_bytes / 1e6:,.1f} MB",
        result.note,
    ]


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


if __name__ == "__main__":
    main()
