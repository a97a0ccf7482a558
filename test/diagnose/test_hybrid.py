"""The deadlock report for ranks that have threads. patient.c has a thread that ends a wait."""

import subprocess
import sys

from diagnose.reports import bugs, expect
from harness import BUILD, DEADLOCK, MPIRUN, SANITIZED, SOURCE, Skip, mpirun

STRICT = ("--mca", "diagnose_deadlock_after", "1", "--on-deadlock", "abort")
RECEIVE = "rank 0: MPI_Recv from rank 1 with tag 1 on MPI_COMM_WORLD @receive"


def suspicion(ranks, *command):
    """The report, after which the job must go on."""
    if SANITIZED:
        raise Skip("a sanitizer's thread never blocks, and Python cannot load its library")
    command = [MPIRUN, "--timeout", "60", *STRICT, "-n", str(ranks), *command]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        report = ""
        while "the job goes on" not in report and (line := job.stderr.readline()):
            report += line
        job.terminate()
        assert "received SIGTERM" in job.stderr.read(), report
    assert report.startswith("sonde: probable deadlock"), report
    return report


def test_below_thread_multiple_it_is_proved_whatever_other_threads_do():
    report = mpirun(2, *STRICT, bugs("hybrid.c"), "works", status=35, deadlocks=True).stderr
    assert report.startswith(DEADLOCK)
    expect(report, RECEIVE, "hybrid.c")


def test_a_thread_that_waits_for_a_mutex_makes_it_probable():
    expect(suspicion(2, bugs("hybrid.c"), "locks"), RECEIVE, "hybrid.c")


def test_so_does_a_thread_that_waits_in_mpi():
    assert "rank 0: MPI_Recv from rank 1" in suspicion(2, bugs("hybrid.c"), "receives")


def test_python_shows_its_line():
    script = (sys.executable, SOURCE / "test/diagnose/ends.py", BUILD / "lib/libmpi_abi.so.1")
    expect(suspicion(1, *script, "hang"), "with tag 0 on MPI_COMM_WORLD @receive", "ends.py")
