"""The reports through other front ends, and across hosts."""

import json
from pathlib import Path

from cluster import launchers
from cluster.hosts import Cluster
from diagnose.reports import bugs, expect
from fortran.common import MPIFORT, need_fortran
from harness import SOURCE, mpirun, run, slow
from prebuilt import debian_wrapper

HERE = SOURCE / "test/diagnose"
EVERYTHING = ("--check", "--explain", "--profile", "p.json")
RING = "ranks 0-3: MPI_Send to rank r+1 with tag 0 on MPI_COMM_WORLD @short_send"


def profiled_ranks():
    return json.loads(Path("p.json").read_text())["ranks"]


def test_fortran_has_its_own_lines():
    need_fortran()
    run(MPIFORT, "-g", HERE / "ring.f90", "-o", "ring")
    report = mpirun(2, *EVERYTHING, "./ring", status=1).stderr
    expect(report, "rank 1: MPI_Send to rank 0 with tag 9 on MPI_COMM_WORLD at ring.f90:8")
    assert profiled_ranks()[0]["sent"] == [[1, 1, 4]]


def prebuilt(mpi, abi):
    compiler = debian_wrapper("mpicc", mpi)
    run(compiler, "-g", "-w", f"-I{SOURCE}/test", HERE / "bugs.c", "-o", "bugs")
    report = mpirun(4, *EVERYTHING, "./bugs", "short_sends_in_a_ring", status=1).stderr
    expect(report, RING)
    expect(report, f"ABI\nranks 0-3: {abi}")
    assert profiled_ranks()[3]["sent"] == [[0, 100, 400]]


def test_a_program_built_with_open_mpi():
    prebuilt("openmpi", "Open MPI")


def test_a_program_built_with_mpich():
    prebuilt("mpich", "MPICH")


def on_two_hosts(launcher, *options, **settings):
    binary = bugs()
    with Cluster(2) as cluster:
        command = [*launcher(cluster, 2), *options, "-n", 4, binary, "short_sends_in_a_ring"]
        report = cluster.run("h1", *command, env=settings, timeout=120, status=1).stderr
    expect(report, RING)
    expect(report, "Hosts\nranks 0-1: h1\nranks 2-3: h2")
    expect(report, "ranks 0-1: shm with ranks 0-1\nranks 0-1: tcp with ranks 2-3")
    assert [rank["host"] for rank in profiled_ranks()] == ["h1", "h1", "h2", "h2"]
    assert profiled_ranks()[1]["sent"] == [[2, 100, 400]]


def test_mpiruns_options_reach_other_hosts():
    on_two_hosts(launchers.mpirun, "--mca", "transport", "shm,tcp", *EVERYTHING)


@slow
def test_the_parameters_work_under_slurm():
    values = {"diagnose_check": 1, "diagnose_explain": 1, "diagnose_profile": "p.json"}
    values["transport"] = "shm,tcp"
    settings = {f"SONDE_MCA_{name}": value for name, value in values.items()}
    on_two_hosts(launchers.srun_pmix, **settings)
