#!/usr/bin/env python3
"""Times an empty MPI job on namespace hosts, under mpirun and under Open MPI 5. It needs root."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
EMPTY = "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }\n"


def measure(hosts, ranks_per_host, runs):
    from cluster import launchers
    from cluster.hosts import Cluster
    from harness import BUILD, run
    from peers import prefix_of

    Path("empty.c").write_text(EMPTY)
    peer = prefix_of("openmpi")
    run(BUILD / "bin/mpicc", "empty.c", "-o", "ours")
    run(peer / "bin/mpicc", "empty.c", "-o", "theirs", env={"OMPI_CC": "gcc"})
    with Cluster(hosts) as cluster:
        where = ["--host", launchers.host_list(cluster, ranks_per_host), "--bind-to", "none"]
        theirs = [peer / "bin/mpirun", "--allow-run-as-root", "--prtemca", "plm_ssh_agent"]
        tcp = ["--mca", "pml", "ob1", "--mca", "btl", "self,sm,tcp"]
        commands = {
            "Sonde": [*launchers.mpirun_through(cluster), *where, "./ours"],
            "Open MPI 5": [*theirs, cluster.ssh, *tcp, *where, "./theirs"],
        }
        for _ in range(runs):
            for name, command in commands.items():
                began = time.monotonic()
                cluster.run("h1", *command, timeout=600)
                print(f"{name}: {time.monotonic() - began:.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=TESTS.parent / "build/default")
    parser.add_argument("--hosts", type=int, default=32)
    parser.add_argument("--ranks-per-host", type=int, default=4)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    os.environ.update(
        SONDE_TEST_BUILD=str(options.build.resolve()), SONDE_TEST_HOME=str(Path.home())
    )
    sys.path.insert(0, str(TESTS))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        measure(options.hosts, options.ranks_per_host, options.runs)


if __name__ == "__main__":
    main()
