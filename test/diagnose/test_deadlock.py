"""The deadlock report and the stall report."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from diagnose.reports import bugs, expect
from harness import CFLAGS, DEADLOCK, MPIRUN, Skip, missing, mpirun, program, run, slow

SOON = ("--mca", "diagnose_deadlock_after", 1)
STALL = """
    rank 0: no answer: computing, sleeping or stopped outside MPI
    rank 1: polling with MPI_Test for a receive from rank 0 with tag 5 on MPI_COMM_WORLD @test
    ranks 2-3: MPI_Wait for a receive from rank 0 with tag 5 on MPI_COMM_WORLD @stalled
"""


def needs_lone_threads():
    if "-fsanitize=thread" in CFLAGS:
        raise Skip("the sanitizer's thread rules out a deadlock")


def deadlock(ranks, bug, *options):
    needs_lone_threads()
    options += (*SOON, "--on-deadlock", "abort")
    report = mpirun(ranks, *options, bugs(), bug, status=35, deadlocks=True).stderr
    assert report.startswith(DEADLOCK) and report.count(DEADLOCK) == 1, report
    return report


def start(*words):
    command = [str(word) for word in (MPIRUN, "--timeout", 100, *words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_both_receive_first():
    expect(
        deadlock(2, "both_receive_first"),
        """
        rank 0: MPI_Recv from rank 1 with tag 3 on MPI_COMM_WORLD @receive_first
        rank 1: MPI_Recv from rank 0 with tag 3 on MPI_COMM_WORLD @receive_first
        The cycle of waits: 0 -> 1 -> 0
        """,
    )


def test_short_sends_past_the_limit_name_it():
    report = deadlock(2, "endless_short_sends", "--mca", "p2p_buffer_limit", "40M")
    expect(report, "rank 0: MPI_Send to rank 1 with tag 0 on MPI_COMM_WORLD @endless")
    limit = "MPI_COMM_WORLD, with 40 MiB of unreceived messages, the limit (p2p_buffer_limit)"
    assert f"rank 1: MPI_Barrier on {limit}" in report, report


def test_long_sends_in_a_ring_share_a_line():
    expect(
        deadlock(12, "long_sends_in_a_ring", "--mca", "transport", "tcp"),
        """
        ranks 0-11: MPI_Send to rank r+1 with tag 0 on MPI_COMM_WORLD @long_send
        The cycle of waits: 0 -> 1 -> 2 -> 3 -> 4 -> 5 -> 6 -> 7 -> ... -> 11 -> 0
        """,
    )


def test_wrong_tag():
    expect(
        deadlock(2, "wrong_tag"),
        """
        rank 0: MPI_Finalize @finalize, without rank 1
        rank 1: MPI_Recv from rank 0 with tag 7 on MPI_COMM_WORLD @wrong_tag
        The cycle of waits: 0 -> 1 -> 0
        Near miss: rank 1 holds a message from rank 0 with tag 8; the receive wants tag 7.
        """,
    )


def test_wrong_communicator_with_a_name_that_stays_text():
    report, halo = deadlock(2, "wrong_communicator"), 'communicator "halo??[2J"'
    expect(report, f"rank 0: MPI_Waitall for a send to rank 1 with tag 1 on {halo} @waitall")
    expect(report, f"from rank 0 with tag 1 on {halo}; the receive wants MPI_COMM_WORLD.")


def test_wrong_source_in_a_split():
    report = deadlock(3, "wrong_source_in_a_split")
    where = 'on communicator "reversed" @probe'
    expect(report, f"rank 0: MPI_Probe from rank 0 (world rank 2) with any tag {where}")
    expect(report, "rank 0 holds a message from rank 1 with tag 0; the receive wants rank 0.")


def test_barrier_in_a_branch():
    expect(
        deadlock(4, "barrier_in_a_branch"),
        """
        ranks 0-1, 3: MPI_Barrier on MPI_COMM_WORLD @barrier, without rank 2
        rank 2: MPI_Finalize @finalize, without ranks 0-1, 3
        The cycle of waits: 0 -> 2 -> 0
        """,
    )


def test_one_receive_too_many():
    expect(
        deadlock(3, "one_receive_too_many"),
        """
        rank 0: MPI_Recv from any rank with tag 0 on MPI_COMM_WORLD @any_source
        ranks 1-2: MPI_Finalize @finalize, without rank 0
        """,
    )


def test_fence_against_barrier():
    expect(
        deadlock(2, "fence_against_barrier"),
        """
        rank 0: MPI_Win_fence on window "grid" @fence, without rank 1
        rank 1: MPI_Wait for a collective or partitioned request on MPI_COMM_WORLD @wait
        The cycle of waits: 0 -> 1 -> 0
        """,
    )


def test_split_collective_in_a_branch():
    report = deadlock(2, "split_collective_in_a_branch")
    expect(report, 'rank 0: MPI_File_write_all_end on file "data" @end')


def test_put_to_a_locked_rank():
    report = deadlock(2, "put_to_a_locked_rank", "--mca", "rma_direct", "false")
    expect(report, "rank 0: MPI_Win_lock_all's deferred lock of rank 1 on a window @put")


def test_parent_and_child_receive():
    line = (
        'rank 0: MPI_Recv from rank 0 (of another job) with tag 0 on communicator "family" @family'
    )
    expect(deadlock(1, "parent_and_child_receive"), f"Job 1\n{line}\nJob 2\n{line}")


def test_without_debug_information_the_function_is_named():
    needs_lone_threads()
    run("objcopy", "--strip-debug", bugs(), "bare")
    options = (*SOON, "--on-deadlock", "abort")
    job = mpirun(2, *options, "./bare", "both_receive_first", status=35, deadlocks=True)
    assert " on MPI_COMM_WORLD in both_receive_first (bare+0x" in job.stderr


@slow
def test_by_default_it_is_reported_once_after_5_seconds_and_the_job_stays():
    needs_lone_threads()
    binary, began = bugs(), time.monotonic()
    with start("-n", 2, binary, "both_receive_first") as job:
        assert job.stderr.readline().startswith(f"{DEADLOCK} every rank has been blocked for 5 s")
        assert time.monotonic() - began >= 5
        time.sleep(8)
        assert job.poll() is None
        job.terminate()
        assert DEADLOCK not in job.stderr.read()


def test_no_wolf_is_cried():
    patient = program("diagnose/patient.c")
    strict = (*SOON, "--on-deadlock", "abort")

    def wait_for(how):
        if how != "serves":
            return mpirun(2, *strict, patient, how).stderr
        with start("-n", 2, *strict, patient, how) as server:
            mpirun(1, *strict, patient, "calls", server.stdout.readline().strip())
            return server.communicate()[1]

    cases = "starts_late computes has_a_thread polls is_in_a_callback serves takes_turns".split()
    with ThreadPoolExecutor(len(cases)) as pool:
        assert dict(zip(cases, pool.map(wait_for, cases), strict=True)) == dict.fromkeys(cases, "")


def await_stall(job):
    for _ in range(4):
        assert job.stdout.readline() == "ready\n"


def test_sigusr1_shows_a_stall_and_the_job_goes_on():
    with start("-n", 4, bugs(), "one_rank_is_away") as job:
        await_stall(job)
        job.send_signal(signal.SIGUSR1)
        report = "".join(job.stderr.readline() for _ in range(4))
        Path("go").touch()
        assert job.wait() == 0
    expect(report, f"    sonde: mpirun received SIGUSR1. This is what the ranks are doing.{STALL}")


def test_sigusr1_reaches_a_rank_that_catches_it():
    script = "trap 'echo caught; exit' USR1; echo ready; while sleep 0.1; do :; done"
    with start("-n", 1, "sh", "-c", script) as job:
        assert job.stdout.readline() == "ready\n"
        job.send_signal(signal.SIGUSR1)
        assert job.communicate()[0] == "caught\n"


def test_sigusr1_spares_a_rank_that_blocks_all_signals_but_not_one_that_waits_for_it():
    # mpirun passes SIGUSR1 on before SIGUSR2. The rank names the first that is pending.
    script = (
        "from signal import *; pthread_sigmask(SIG_BLOCK, {}); print('ready', flush=True);"
        "import time\nwhile SIGUSR2 not in sigpending(): time.sleep(0.01)\n"
        "print(min(sigpending()).name)"
    )
    for blocked, first in ("valid_signals()", "SIGUSR2"), ("[SIGUSR1, SIGUSR2]", "SIGUSR1"):
        with start("-n", 1, sys.executable, "-c", script.format(blocked)) as job:
            assert job.stdout.readline() == "ready\n"
            job.send_signal(signal.SIGUSR1)
            job.send_signal(signal.SIGUSR2)
            assert job.communicate()[0] == f"{first}\n"


def test_a_time_out_shows_the_stall():
    for seconds in (2, 30):  # the second is for a machine that is slow to start the job
        job = mpirun(4, "--timeout", seconds, bugs(), "one_rank_is_away", status=110)
        if "MPI_Test" in job.stderr and "ranks 2-3: MPI_Wait" in job.stderr:
            break
    expect(job.stderr, STALL)
    assert job.stderr.splitlines()[-1].startswith("sonde: the job timed out")


def stall_report(*launcher):
    settings = os.environ | {"SONDE_MCA_diagnose_stall_after": "1"}
    command = [*launcher, "-n", "4", bugs(), "one_rank_is_away"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["timeout", "100", *command], env=settings, **pipes) as job:
        report = ""
        while "MPI_Wait" not in report and (line := job.stderr.readline()):
            report += line
        Path("go").touch()
        report += job.stderr.read()
    assert job.returncode == 0 and "has waited for 1 s (diagnose_stall_after)" in report, report
    return report


def test_a_rank_reports_a_long_wait_by_itself():
    expect(stall_report(MPIRUN), STALL)


def test_a_rank_reports_a_long_wait_under_another_launcher():
    if not shutil.which("mpiexec.hydra"):
        missing("mpiexec.hydra")
    expect(stall_report("mpiexec.hydra"), STALL)
