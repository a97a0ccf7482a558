"""MPI jobs: how they start under each launcher, how they spawn, and how they end."""

import os
import pty
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

from harness import BUILD, MPIRUN, host_of, missing, mpirun, program, run, slow, within

# Every rank leaves behind a process that has left the session and ignores the polite signals.
STUBBORN = '(trap "" TERM INT HUP; setsid sleep 100 > /dev/null 2>&1 &); "$@"; sleep 100'


def actor():
    return program("launcher/actor.c")


def hydra(ranks, *arguments, **options):
    if not shutil.which("mpiexec.hydra"):
        missing("mpich")
    return run("mpiexec.hydra", "-launcher", "fork", "-n", ranks, *arguments, **options)


def alone(ranks, *arguments, **options):
    return run(*arguments, **options)


def ranks_of(job):
    return sorted(line.split(" app")[0] for line in job.stdout.splitlines())


def world(size):
    return sorted(f"rank {rank} of {size}" for rank in range(size))


def leftovers():
    """The living processes that this test started, known by its own HOME."""
    mark, found = f"HOME={os.environ['HOME']}".encode(), []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if mark in (folder / "environ").read_bytes().split(b"\0"):
                found.append((folder / "cmdline").read_bytes())
        except OSError:
            continue
    return found


def assert_all_gone_soon():
    deadline = time.monotonic() + 20
    while leftovers():
        assert time.monotonic() < deadline, leftovers()
        time.sleep(0.02)


def assert_one_message(job, *clues):
    assert job.stderr.count("sonde:") == 1, job.stderr
    assert all(clue in job.stderr for clue in clues), job.stderr


def test_ranks_know_their_program_and_the_universe():
    job = mpirun(1, "-usize", 7, actor(), "hello", ":", "-n", 2, actor(), "hello")
    expected = [f"rank {rank} of 3 app {min(rank, 1)} universe 7" for rank in range(3)]
    assert sorted(job.stdout.splitlines()) == expected


def test_sessions_come_and_go_under_each_launcher():
    for launch, size in ((mpirun, 3), (alone, 1), (hydra, 3)):
        job = launch(size, actor(), "sessions")
        assert ranks_of(job) == world(size) and not job.stderr


def test_starting_a_session_waits_for_no_other_rank():
    for launch in (mpirun, hydra):
        assert ranks_of(launch(3, actor(), "lone_session")) == world(3)
        Path("done").unlink()


def test_a_script_may_run_several_programs_or_close_its_descriptors():
    assert ranks_of(mpirun(2, "sh", "-c", '"$0" hello; "$0" hello', actor())) == sorted(
        world(2) * 2
    )
    closing = 'eval "exec $PMI_FD>&-"; "$0" hello'
    assert ranks_of(mpirun(2, "bash", "-c", closing, actor())) == world(2)


def test_a_program_that_a_rank_starts_is_a_singleton():
    for launch in (mpirun, hydra):
        job = launch(2, actor(), "run_command", f"{actor()} hello")
        assert ranks_of(job) == world(1) * 2


def test_a_rank_that_cannot_reach_its_launcher_stops():
    for env in (
        {"PMI_FD": 77, "PMI_RANK": 1, "PMI_SIZE": 2},
        {"PMI_RANK": 1, "PMI_SIZE": 2},
        {"PMIX_RANK": 1},
        {"SLURM_STEP_NUM_TASKS": 2},
    ):
        job = run(actor(), "hello", env=env, status=None)
        assert job.returncode > 0 and not job.stdout
        assert_one_message(job, next(iter(env)), "cannot be reached")


def test_a_program_that_speaks_plain_pmi_is_served():
    script = """
    ask() { echo "cmd=$*" >&$PMI_FD; read -r reply <&$PMI_FD; echo "$reply"; }
    ask init pmi_version=1 pmi_subversion=1; ask get_maxes; ask get_appnum; ask get_universe_size
    ask put kvsname=x key=k$PMI_RANK value=v$PMI_RANK; ask barrier_in
    ask get kvsname=x key=k$((1 - PMI_RANK)); ask get kvsname=x key=PMI_process_mapping
    ask finalize"""
    replies = mpirun(2, "bash", "-c", script).stdout
    assert replies.count("rc=0") == 18
    mapping = "(vector,(0,1,2))" if host_of(0) == host_of(1) else "(vector,(0,2,1))"
    assert all(value in replies for value in ("value=v0", "value=v1", mapping))
    job = mpirun(1, "bash", "-c", "echo cmd=juggle >&$PMI_FD; sleep 100", status=1)
    assert_one_message(job, "rank 0", "juggle")


def test_gets_that_are_sent_together_are_answered_in_order():
    script = """
    ask() { echo "cmd=$*" >&$PMI_FD; read -r reply <&$PMI_FD; }
    ask init; ask put key=k$PMI_RANK value=v$PMI_RANK; ask barrier_in
    printf 'cmd=get key=%s\\n' k2 k0 none k1 k2 >&$PMI_FD
    for i in 1 2 3 4 5; do read -r reply <&$PMI_FD; all+=" ${reply##*=}"; done
    echo $all; ask finalize"""
    assert mpirun(3, "bash", "-c", script).stdout == "v2 v0 no_such_key v1 v2\n" * 3


def test_a_failure_ends_the_job_with_its_status_and_one_message():
    for how, code, status, cause in (
        ("abort", 7, 7, "MPI_Abort"),
        ("abort", 256, 1, "MPI_Abort"),
        ("signal", 11, 139, "SIGSEGV"),
        ("signal", 9, 137, "SIGKILL"),
        ("exit", 0, 1, "without calling MPI_Finalize"),
        ("exit", 5, 5, "status 5"),
    ):
        job = mpirun(4, actor(), "fail", 2, how, code, status=status)
        assert_one_message(job, f"rank 2 on {host_of(2)}", cause)
        assert job.stdout == "a whole line\n" + ("" if how == "signal" else "last words")
        assert not leftovers()


def test_a_failure_ends_even_ranks_that_ignore_sigterm_within_two_seconds():
    deaf = ("sh", "-c", 'trap "" TERM; exec "$@"', "sh", actor())
    for how, code, status in (("abort", 7, 7), ("signal", 9, 137)):
        with within(2):
            mpirun(4, *deaf, "fail", 2, how, code, status=status)
        assert not leftovers()


def test_when_all_ranks_abort_only_one_is_reported():
    job = mpirun(4, actor(), "fail", -1, "abort", 3, status=3)
    assert_one_message(job, "MPI_Abort")
    assert "last words" in job.stdout


def test_an_abort_under_other_launchers_has_its_status():
    for launch in (alone, hydra):
        job = launch(2, actor(), "fail", 0, "abort", 7, status=7)
        assert "last words" in job.stdout and "MPI_Abort" in job.stderr


def test_a_death_behind_a_script_that_goes_on_ends_the_job():
    job = mpirun(3, "sh", "-c", STUBBORN, "sh", actor(), "fail", 2, "exit", 0, status=1)
    assert_one_message(job, "rank 2", "without calling MPI_Finalize")
    assert not leftovers()


def test_a_rank_that_never_starts_mpi_does_not_hang_the_others():
    for scene in ("hello", "session"):
        job = mpirun(2, actor(), scene, ":", "-n", 1, "true", status=1)
        assert_one_message(job, "rank 2", "without calling MPI_Init")


def test_a_bad_status_after_finalize_lets_the_others_finish():
    job = mpirun(2, actor(), "fail_late", status=3)
    assert "finished" in job.stdout
    assert_one_message(job, "rank 1", "status 3")


def test_a_failing_program_without_mpi_ends_the_job():
    job = mpirun(1, "sleep", 100, ":", "-n", 1, "sh", "-c", "exit 4", status=4)
    assert_one_message(job, "rank 1", "status 4")


def stop_when_ready(command, ranks, stop, **options):
    """Returns the status and the standard error of a job that `stop` is applied to."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes, **options) as job:
        try:
            assert [job.stdout.readline() for _ in range(ranks)] == ["ready\n"] * ranks
            stop(job)
            errors = job.communicate(timeout=30)[1]
        finally:
            job.kill()
    assert_all_gone_soon()
    return job.returncode, errors


def test_a_signal_to_mpirun_leaves_nothing():
    here = os.getcwd()  # so that any file of the job's would show
    os.environ.update(TMPDIR=here, SONDE_MCA_shmem="file", SONDE_MCA_shmem_file_directory=here)
    command = [MPIRUN, "-n", "2", "sh", "-c", STUBBORN, "sh", actor(), "hang"]
    assert stop_when_ready(command, 2, lambda job: job.kill())[0] == -signal.SIGKILL
    status, errors = stop_when_ready(command, 2, lambda job: job.terminate())
    assert status == 143 and errors.count("sonde:") == 1 and "SIGTERM" in errors
    assert not list(Path.cwd().iterdir())


def test_killing_the_parent_of_the_ranks_leaves_nothing():
    script = STUBBORN.replace('"$@"', "kill -9 $PPID")
    job = mpirun(1, "sh", "-c", script, status=137 if host_of(0) == socket.gethostname() else 1)
    assert_one_message(job, host_of(0), "daemon", "killed")
    assert_all_gone_soon()


def test_control_c_on_a_terminal_ends_the_job():
    terminal, inner = pty.openpty()
    name = os.ttyname(inner)
    status, errors = stop_when_ready(
        [MPIRUN, "-n", "3", actor(), "hang"],
        3,
        lambda job: os.write(terminal, b"\x03"),
        stdin=inner,
        preexec_fn=lambda: (signal.signal(signal.SIGINT, signal.SIG_DFL), os.open(name, os.O_RDWR)),
    )
    assert status == 130 and errors.count("sonde:") == 1 and "mpirun received SIGINT" in errors


def test_user_signals_reach_the_ranks():
    script = "trap 'echo got >&2; exit 0' USR2; echo ready; sleep 100 > /dev/null 2>&1 & wait"
    command = [MPIRUN, "-n", "2", "sh", "-c", script]
    assert stop_when_ready(command, 2, lambda job: job.send_signal(signal.SIGUSR2)) == (
        0,
        "got\n" * 2,
    )


def test_with_fault_tolerance_survivors_hear_of_a_death_and_finish():
    for how, code in (("signal", 9), ("exit", 0)):
        job = mpirun(3, "--with-ft", "ulfm", actor(), "survive", how, code)
        assert job.stdout.count("survived") == 2
        assert_one_message(job, "rank 1")
    job = mpirun(1, "--with-ft", "ulfm", actor(), "bereaved_parent")
    assert sorted(job.stdout.splitlines()) == ["a whole line", "survived", "survived"]
    mpirun(2, "--with-ft", "ulfm", "sh", "-c", "kill -9 $$", status=137)
    mpirun(3, "--with-ft", "ulfm", actor(), "fail", 1, "abort", 6, status=6)


def test_children_finish_after_their_parent_on_all_processors():
    count = len(os.sched_getaffinity(0))
    expected = [f"child {rank} of 2 on {count} processors" for rank in range(2)]
    for launch, flags in ((mpirun, ()), (alone, ()), (hydra, ("-bind-to", "core"))):
        with open("out", "w") as out:
            launch(2, *flags, actor(), "parent", "late_child", stdout=out)
        assert sorted(Path("out").read_text().splitlines()) == expected
        assert not leftovers()


def test_a_singleton_spawns_from_a_moved_tree_with_no_path():
    for folder in ("bin", "lib"):
        shutil.copytree(BUILD / folder, Path("moved") / folder, symlinks=True)
    Path("spy").write_text(f'#!/bin/sh\n/bin/readlink /proc/$PPID/exe\nexec {actor()} "$@"\n')
    Path("spy").chmod(0o755)
    env = {"PATH": "/nowhere", "LD_LIBRARY_PATH": Path("moved/lib").resolve()}
    job = run("./spy", "parent", "child", executable=actor(), env=env)
    assert job.stdout == f"{Path('moved/bin/mpirun').resolve()}\n" * 2


def test_a_spawn_that_fails_is_an_error_for_the_caller_only():
    for launch in (mpirun, alone):
        assert not launch(1, actor(), "bad_spawns").stderr
        assert not leftovers()


def test_the_failure_of_a_child_ends_its_parent():
    for launch in (mpirun, alone):
        job = launch(1, actor(), "parent", "fail", 1, "signal", 9, status=137)
        assert_one_message(job, "rank 1 of spawned job 2", "SIGKILL")
        assert_all_gone_soon()


def test_a_child_that_has_disconnected_fails_alone():
    for how, code, status, cause in (
        ("exit", 0, 1, "without calling MPI_Finalize"),
        ("signal", 9, 137, "SIGKILL"),
        ("abort", 7, 7, "MPI_Abort"),
    ):
        for launch, expected in ((mpirun, status), (alone, 0)):
            job = launch(1, actor(), "outlive_children", "parted_child", how, code, status=expected)
            assert "survived" in job.stdout
            assert_one_message(job, "rank 1", cause)


def test_a_session_that_is_left_open_is_named():
    job = mpirun(1, actor(), "open_session", status=1)
    assert_one_message(job, "without calling MPI_Session_finalize")


def test_a_large_group_meets_in_a_session():
    mpirun(20, actor(), "session")


def test_the_death_of_a_singleton_ends_its_children():
    status, _ = stop_when_ready([actor(), "parent", "hang"], 2, lambda job: job.kill())
    assert status == -signal.SIGKILL


@slow
def test_128_ranks_run():
    assert ranks_of(mpirun(128, actor(), "hello", timeout=300)) == world(128)
