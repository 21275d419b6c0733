"""What the benchmarks of one request's delay share."""

import argparse
import statistics
from collections.abc import Iterator, Mapping, Sequence
from io import BufferedIOBase
from pathlib import Path


def options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--calls", type=int, default=200, choices=range(2, 2001), metavar="2..2000")
    parser.add_argument("--binary", type=Path, help="a taskgate to time, in place of a new release build")
    return parser.parse_args()


def requests(connection: BufferedIOBase) -> Iterator[tuple[bytes, bytes]]:
    """Each request's first line and body. It reads no more of HTTP, so a server's own time hides nothing."""
    while first := connection.readline():
        length = 0
        while line := connection.readline().strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        yield first, connection.read(length)


def p50_and_p99(times: Mapping[str, Sequence[float]]) -> tuple[dict[str, float], dict[str, float]]:
    p50 = {name: statistics.median(it) for name, it in times.items()}
    p99 = {name: statistics.quantiles(it, n=100, method="inclusive")[98] for name, it in times.items()}
    return p50, p99
