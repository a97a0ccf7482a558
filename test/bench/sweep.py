#!/usr/bin/env python3
"""Look for cliffs: run sweep.c from 1 byte to 64 MiB on Sonde and on the other MPIs.

A virtual machine's host moves its cores between dies, which changes a message's time threefold.
So all the jobs stay up, and take turns at each point within a fraction of a second. Each also
times a cache line between its ranks, and a time is set only against Sonde's from the same turn with
the same placement, near or far. A ratio is Sonde's time over another's, as the median of the turns.
"""

import argparse
import os
import random
import select
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import plot
from mpis import PEERS, Mpi, peers, sonde

OPERATIONS = ["pingpong", "exchange", "stream", "bcast", "allreduce", "allgather", "alltoall"]
LONGEST = 64 << 20
PLACEMENTS = ["near", "far"]
PIPES = ["answers", "orders.0", "orders.1"]
BEHIND = 1.1
ENOUGH = 3  # turns, for a median

Point = tuple[str, int]  # the operation and its bytes
Turn = dict[str, tuple[float, str | None]]  # each MPI's microseconds and placement


class Job:
    """A running sweep.c."""

    def __init__(self, mpi: Mpi, folder: Path, far: float) -> None:
        self.name, self.far = mpi.name, far
        (folder / "baton").unlink(missing_ok=True)
        self.answers, *self.orders = (os.open(folder / pipe, os.O_RDWR) for pipe in PIPES)
        self.process = mpi.start(folder, "sweep", 2, seconds=0)

    def measure(self, point: Point) -> tuple[float, str | None]:
        """The placement is None if it changed meanwhile."""
        for pipe in self.orders:
            os.write(pipe, f"{point[0]} {point[1]}\n".encode())
        if not select.select([self.answers], [], [], 60)[0]:
            self.process.terminate()
            sys.exit(f"{self.name} gave no answer at {point}: {self.process.communicate()[1]}")
        time, *distances = map(float, os.read(self.answers, 256).split())
        before, after = (PLACEMENTS[distance >= self.far] for distance in distances)
        return time, before if before == after else None

    def close(self) -> None:
        for pipe in (self.answers, *self.orders):
            os.close(pipe)
        self.process.communicate(timeout=60)


def sizes() -> Iterator[int]:
    size = 1
    while size < LONGEST:
        yield size
        size = size * 7 // 3 + 1
    yield LONGEST - 1


def take_turns(
    everyone: list[Mpi], points: list[Point], rounds: int, far: float
) -> dict[Point, list[Turn]]:
    """Each round has new jobs, since a job's luck with its pages lasts as long as it does."""
    turns = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, mpi.name) for mpi in everyone]
        for mpi, folder in zip(everyone, folders, strict=True):
            folder.mkdir()
            mpi.build(folder, ["sweep"])
            for pipe in PIPES:
                os.mkfifo(folder / pipe)
        for _ in range(rounds):
            with ExitStack() as stack:
                jobs = [
                    stack.enter_context(closing(Job(mpi, folder, far)))
                    for mpi, folder in zip(everyone, folders, strict=True)
                ]
                for job in jobs:
                    job.measure(points[0])  # it is up, and no longer takes the cores
                for point in points:
                    order = random.sample(jobs, len(jobs))
                    turns[point].append({job.name: job.measure(point) for job in order})
    return turns


def ratio(turns: list[Turn], name: str, placements: list[str]) -> float | None:
    alike = [turn for turn in turns if turn["sonde"][1] == turn[name][1] in placements]
    ratios = [turn["sonde"][0] / turn[name][0] for turn in alike]
    return statistics.median(ratios) if len(ratios) >= ENOUGH else None


def worst_ratio(turns: list[Turn], placements: list[str]) -> float | None:
    ratios = [ratio(turns, name, placements) for name in turns[0] if name != "sonde"]
    return None if None in ratios else max(filter(None, ratios))


def report(turns: dict[Point, list[Turn]], names: list[str]) -> None:
    views = {"either": PLACEMENTS} | {placement: [placement] for placement in PLACEMENTS}
    print("Medians in microseconds, then the ratio to the fastest other MPI, by placement.")
    print(f"{'':20}" + "".join(f"{heading:>12}" for heading in [*names, *views]))
    for (operation, size), of_point in turns.items():
        times = [statistics.median(turn[name][0] for turn in of_point) for name in names]
        ratios = [worst_ratio(of_point, placements) for placements in views.values()]
        cells = [f"{time:.3f}" for time in times] + [f"{r:.2f}" if r else "" for r in ratios]
        print(f"{operation:10}{size:10}" + "".join(f"{cell:>12}" for cell in cells))
    for view, placements in views.items():
        if found := list(filter(None, (worst_ratio(t, placements) for t in turns.values()))):
            print(
                f"{view}: {len(found)} points, geometric mean"
                f" {statistics.geometric_mean(found):.2f}, worst {max(found):.2f},"
                f" {sum(r > BEHIND for r in found)} over {BEHIND}"
            )


def curves(turns: dict[Point, list[Turn]], names: list[str]) -> plot.Curves:
    found: plot.Curves = defaultdict(lambda: defaultdict(list))
    for (operation, size), of_point in turns.items():
        for name in names:
            if ours := ratio(of_point, name, PLACEMENTS):
                found[operation][name].append((size, 1 / ours))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefix", type=Path, help="where Sonde is installed")
    parser.add_argument("--peers", type=Path, default=PEERS)
    parser.add_argument("--against", type=Path, help="another Sonde, to run in the peers' place")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    parser.add_argument("--sizes", nargs="+", type=int, default=list(sizes()), metavar="BYTES")
    parser.add_argument(
        "--far", type=float, default=130, help="a cache line's least time between dies, in ns"
    )
    parser.add_argument("--plot", type=Path, help="draw the ratios into this SVG file")
    args = parser.parse_args()

    others = [sonde(args.against, "other")] if args.against else peers(args.peers.resolve())
    points = [(operation, size) for operation in args.only for size in args.sizes]
    everyone = [sonde(args.prefix), *others]
    turns = take_turns(everyone, points, args.rounds, args.far)
    report(turns, [mpi.name for mpi in everyone])
    if args.plot:
        plot.draw(curves(turns, [mpi.name for mpi in others]), args.plot)


if __name__ == "__main__":
    main()
