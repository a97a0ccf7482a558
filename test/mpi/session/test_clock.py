"""MPI_Wtime counts from the job's start, however the job was started."""

import shutil

from harness import MPIRUN, Skip, missing, program, run

LONG_UPTIME = ("unshare", "-Ur", "-T", "-f", "--monotonic", 10**7, "--boottime", 10**7)
# Each rank starts at another time, from a script that stays as its parent.
SCRIPT = ("sh", "-c", 'sleep 0.${PMI_RANK}1; "$0"; exit $?')


def run_long_after_boot(*command):
    if run(*LONG_UPTIME, "true", status=None).returncode != 0:
        raise Skip("this user cannot make a time namespace")
    run(*LONG_UPTIME, *command, program("mpi/session/clock.c"))


def test_a_singleton_counts_from_its_start():
    run_long_after_boot()


def test_ranks_count_from_the_start_of_mpirun():
    run_long_after_boot(MPIRUN, "-n", 3, *SCRIPT)


def test_ranks_count_from_the_start_of_another_launcher():
    if not shutil.which("mpiexec.hydra"):
        missing("mpiexec.hydra")
    run_long_after_boot("mpiexec.hydra", "-n", 3, *SCRIPT)
