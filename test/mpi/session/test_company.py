"""What other threads and ranks do outside MPI hangs nobody inside it."""

import os
import platform

from fabric.common import need
from gpu.runtimes import runtimes
from harness import SANITIZED, Skip, mpirun, program, run


def test_a_forked_child_finalizes_whoever_held_the_lock():
    run(program("mpi/session/bystander.c"))


def test_a_constructor_may_call_mpi_while_another_thread_does():
    run(
        program("mpi/session/bystander.c"), program("mpi/session/constructor.c", "-shared", "-fPIC")
    )


def load_during(call, **env):
    library = program("mpi/session/latecomer.c", "-shared", "-fPIC")
    return run(program("mpi/session/loader.c"), library, call, env=env, timeout=20, status=None)


def test_a_constructor_may_call_mpi_while_another_thread_loads_or_unloads_plugins():
    for call in ("init", "finalize", "tools", "query", "site"):
        for constructor in ("ask", "session"):
            job = load_during(call, TEST_CONSTRUCTOR=constructor, SONDE_MCA_diagnose_check=1)
            assert job.returncode == 0, f"{call} {constructor}: {job.stderr}"


def watch_the_loader(**env):
    if SANITIZED:
        raise Skip("a sanitizer stands in front of the loader itself")
    if tuple(map(int, platform.libc_ver()[1].split("."))) < (2, 34):
        raise Skip("the loader's functions have other versions before glibc 2.34")
    mpirun(2, program("mpi/session/every_load.c", "-rdynamic"), env=env)


def test_the_loader_is_never_called_under_the_lock():
    watch_the_loader()
    for env in runtimes("cuda", "driver", "hip6"):
        watch_the_loader(**env)


def test_the_loader_is_not_called_under_the_lock_for_a_fabric():
    if "SONDE_MCA_transport" in os.environ:
        raise Skip("this run is to use only the transport that it names")
    for transport in ("ucx", "ofi"):
        need(transport)
        watch_the_loader(SONDE_MCA_transport=transport)


def test_a_constructor_that_waits_for_mpi_does_not_hold_up_a_fatal_error():
    assert "failed in MPI_Comm_rank" in load_during("fail", TEST_CONSTRUCTOR="ask").stderr


def test_a_rank_that_never_starts_a_session_ends_the_job():
    for absent in (0, 1):
        job = mpirun(2, program("mpi/session/absentee.c"), absent, status=1)
        assert f"rank {absent}" in job.stderr and "without calling MPI_Init" in job.stderr
