"""The MPIR interface, --gdb, and Valgrind."""

import re
import shutil

from cluster import launchers
from cluster.hosts import Cluster
from diagnose.reports import bugs
from harness import MPIRUN, SANITIZED, Skip, missing, mpirun, run, slow


def need(tool):
    if SANITIZED:
        raise Skip("a sanitizer does not work under another tool")
    if not shutil.which(tool):
        missing(tool)


def under_gdb(*then):
    commands = ["starti", "set var MPIR_being_debugged = 1", "break MPIR_Breakpoint", "continue"]
    commands += ["print *MPIR_proctable@MPIR_proctable_size", *then, "continue"]
    return ["gdb", "-nx", "-batch", *(f"--eval-command={line}" for line in commands), "--args"]


def test_a_debugger_gets_the_table_while_the_ranks_are_held():
    need("gdb")
    look = 'eval "shell sleep 0.3; readlink /proc/%d/exe", MPIR_proctable[0].pid'
    said = run(*under_gdb(look), MPIRUN, "-n", 1, bugs("ends.c"), "count").stdout
    assert f"{bugs('ends.c')}\n5\n" in said and "exited normally" in said, said


def test_the_table_spans_hosts():
    need("gdb")
    binary = bugs("ends.c")
    with Cluster(2) as cluster:
        command = [*under_gdb(), *launchers.mpirun(cluster, 2), "-n", 4, binary, "count"]
        said = cluster.run("h1", *command).stdout
    assert re.findall(r'host_name = \w+ "(\w+)"', said) == ["h1", "h1", "h2", "h2"], said
    assert "exited normally" in said, said


def test_a_chosen_rank_runs_under_gdb():
    need("gdb")
    commands = "break count_handlers\nrun\nprint 'ends.c'::rank\ncontinue\nquit\n"
    said = mpirun(3, "--gdb", 2, bugs("ends.c"), "count", stdin=commands).stdout
    assert said.count("Breakpoint 1, ") == 1 and "$1 = 2\n" in said, said


@slow
def test_memcheck_finds_nothing_in_a_correct_program():
    need("valgrind")
    memcheck = ("valgrind", "-q", "--error-exitcode=9", bugs("racy.c"))
    for transport in ("shm", "tcp"):
        job = mpirun(2, "--mca", "transport", transport, *memcheck, timeout=300)
        assert len(job.stdout.splitlines()) == 14
