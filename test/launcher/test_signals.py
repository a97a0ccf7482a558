"""Signals, process groups and job control."""

import os
import pty
import signal
import subprocess
import termios
import time
from contextlib import contextmanager
from pathlib import Path

from harness import MPIRUN, SLOWDOWN, mpirun, run
from launcher.test_jobs import actor, assert_all_gone_soon, leftovers
from launcher.test_output import read_until

# A script that stays between the daemon and its program, and has no handler.
WRAPPER = ("sh", "-c", '"$@"; exit', "sh")
IDLE = "echo ready; while :; do sleep 0.02; done"


def wait_for(condition):
    deadline = time.monotonic() + 30 * SLOWDOWN
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def ready_job(*words, ranks=2):
    command = [str(word) for word in (MPIRUN, "-n", ranks, *words)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, text=True, **pipes) as job:
        try:
            expect(job, ["ready"] * ranks)
            yield job
        finally:
            job.kill()
    assert_all_gone_soon()


def expect(job, lines):
    assert [job.stdout.readline().strip() for _ in lines] == lines


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def test_a_rank_that_signals_its_group_reaches_only_its_own_processes():
    rank = 'sleep 100 & trap "" TERM; kill 0; wait; echo done'
    job = run("sh", "-c", '"$@"; echo after', "sh", MPIRUN, "-n", 2, "sh", "-c", rank)
    assert job.stdout == "done\ndone\nafter\n"


def test_a_signal_reaches_a_program_below_a_script_and_spares_the_script():
    program = f"trap 'echo USR2' USR2; trap 'echo ALRM' ALRM; trap 'echo PWR; exit' PWR; {IDLE}"
    with ready_job("--forward-signals", "pwr", *WRAPPER, "sh", "-c", program) as job:
        for number in signal.SIGUSR2, signal.SIGALRM, signal.SIGPWR:
            job.send_signal(number)
            expect(job, [number.name.removeprefix("SIG")] * 2)
        assert job.wait(30) == 0
    for name in "SIGKILL", "nonsense":
        assert name in mpirun(1, "--forward-signals", name, "true", status=2).stderr


def test_ranks_below_a_script_checkpoint_together_after_sigterm():
    with ready_job(*WRAPPER, actor(), "checkpoint", ranks=3) as job:
        job.terminate()
        job.terminate()  # as "timeout" does, which signals its child and then its group
        out, errors = job.communicate(timeout=60)
    assert (job.returncode, out) == (143, "saved\n" * 3), errors
    assert errors.count("sonde:") == 1 and "SIGTERM" in errors


def test_a_second_signal_or_the_limit_ends_the_time_for_a_checkpoint():
    stubborn = "sh", "-c", f"trap 'echo caught' TERM; {IDLE}"
    for limit, again in (1000, True), (1, False):
        with ready_job("--mca", "launch_sigterm_grace", limit, *stubborn) as job:
            job.terminate()
            expect(job, ["caught"] * 2)
            if again:
                job.send_signal(signal.SIGINT)
            assert job.wait(30) == 143


def test_sigtstp_stops_the_ranks_and_sigcont_lets_them_go_on():
    program = "echo $$ >pid$PMI_RANK; echo ready; exec sleep 100"
    with ready_job(*WRAPPER, "sh", "-c", program) as job:
        pids = [Path(f"pid{rank}").read_text().strip() for rank in range(2)]
        job.send_signal(signal.SIGTSTP)
        wait_for(lambda: all(state_of(pid) == "T" for pid in pids))
        job.send_signal(signal.SIGCONT)
        wait_for(lambda: all(state_of(pid) == "S" for pid in pids))


def test_killing_mpiruns_whole_group_leaves_nothing():
    with ready_job("sh", "-c", "setsid sleep 100 & echo ready; sleep 100") as job:
        os.killpg(job.pid, signal.SIGKILL)


def test_only_a_process_that_has_detached_itself_survives_and_only_a_good_end():
    helper = "sh -c 'touch up$0; until [ -e go ]; do sleep 0.02; done; touch done$0'"
    script = f"""
        setsid {helper} 1 >/dev/null 2>&1 &
        nohup {helper} 2 >/dev/null 2>&1 &
        {helper} 3 >/dev/null 2>&1 &
        until [ -e up1 ] && [ -e up2 ] && [ -e up3 ]; do sleep 0.02; done; rm up?; exit $0"""
    mpirun(1, "sh", "-c", script, 5, status=5)
    assert not leftovers()
    mpirun(1, "sh", "-c", script, 0)
    Path("go").touch()
    assert_all_gone_soon()
    assert sorted(path.name for path in Path.cwd().glob("done*")) == ["done1", "done2"]


def test_a_reader_that_is_mpiruns_child_outlives_a_failure():
    script = 'exec "$0" -n 1 sh -c "echo last; kill -9 \\$PPID" > >(sleep 0.3; cat >log)'
    run("bash", "-c", script, MPIRUN, status=None)
    assert_all_gone_soon()
    assert Path("log").exists()


@contextmanager
def shell_on_a_terminal():
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.environ.update(PS1="prompt>", MPIRUN=str(MPIRUN))
        os.execvp("bash", ["bash", "--norc", "--noediting", "-i"])

    def converse(typed, wanted):
        os.write(terminal, typed.encode())
        return read_until(terminal, wanted.encode())

    try:
        converse("", "prompt>")
        yield terminal, converse
    finally:
        os.close(terminal)
        os.waitpid(pid, 0)


def test_a_shells_job_control_moves_the_terminal_to_and_from_a_rank():
    Path("rank").write_text(
        'test -t 0 || exec sleep 100\necho $$ >pid; echo "is $((1 + 1))"\n'
        'while read -r line; do echo "got <$line>"; done; echo "at the" end; exec sleep 100'
    )
    with shell_on_a_terminal() as (terminal, converse):
        converse('"$MPIRUN" -n 2 sh rank\n', "is 2")
        rank = Path("pid").read_text().strip()
        converse("one\n", "got <one>")
        converse("\x1a", "prompt>")
        wait_for(lambda: state_of(rank) == "T")
        converse("bg\n", "prompt>")
        wait_for(lambda: state_of(rank) == "S")
        assert b"got" not in converse("echo for the $((2 + 2))th\n", "the 4th")
        converse("fg\n", "sh rank")
        converse("two\nthree\n\x04", "got <two>\r\ngot <three>\r\nat the end")
        converse("\x03", "received SIGINT")
        converse("echo status $?\n", "status 130")
    assert_all_gone_soon()


def test_a_rank_can_ask_for_a_password_or_a_key_and_the_terminal_recovers():
    Path("rank").write_text(
        'stty -echo; printf "word? " >&0; read -r word; echo "<$word>"\n'
        'stty -icanon; echo "<$(head -c 1)>"'
    )

    def has_mode(mode):
        return termios.tcgetattr(terminal)[3] & mode

    with shell_on_a_terminal() as (terminal, converse):
        converse('"$MPIRUN" -n 1 sh rank; stty -a\n', "word? ")
        wait_for(lambda: not has_mode(termios.ECHO))
        assert converse("hidden\n", "<hidden>").count(b"hidden") == 1
        wait_for(lambda: not has_mode(termios.ICANON))
        after = converse("k", "prompt>")
        assert b"<k>" in after and b" icanon " in after and b" echo " in after, after


def test_on_a_terminal_a_program_outlives_its_script_to_checkpoint():
    Path("rank").write_text(f"{actor()} checkpoint; exit")
    with shell_on_a_terminal() as (_, converse):
        converse('"$MPIRUN" -n 1 sh rank &\n', "ready")
        converse("kill %1; wait\n", "saved")
    assert_all_gone_soon()


def test_ranks_on_the_readers_host_can_use_dev_tty():
    Path("rank").write_text(
        "[ $PMI_RANK = 0 ] || until [ -e turn ]; do sleep 0.02; done\n"
        'printf "word $PMI_RANK? " >/dev/tty; read -r word </dev/tty; echo "<$word>"\n'
        "[ $PMI_RANK = 0 ] || { touch back; exit; }\n"
        'touch turn; until [ -e back ]; do sleep 0.02; done; read -r word; echo "<$word>"'
    )
    with shell_on_a_terminal() as (_, converse):
        converse('"$MPIRUN" --host localhost:2 sh rank; echo status $?\n', "word 0? ")
        converse("one\n", "word 1? ")
        converse("two\n", "<two>")
        assert b"<three>" in converse("three\n", "status 0")


def test_a_pager_gets_the_keys_and_a_plain_pipeline_leaves_them_to_the_rank():
    Path("pager").write_text(
        'read -r first; exec </dev/tty; stty -icanon; echo "is $first"\n'
        'sleep 0.3; echo "<$(head -c 2)>"; stty icanon; touch quit'
    )
    Path("rank").write_text(
        'echo up; until [ -e quit ]; do sleep 0.02; done; read -r word; echo "<$word>" >&2'
    )
    with shell_on_a_terminal() as (_, converse):
        converse('"$MPIRUN" -n 1 sh rank | sh pager\n', "is up")
        converse("jq", "<jq>")
        wait_for(Path("quit").exists)
        converse("word\n", "<word>")


def test_an_agent_can_ask_for_a_password_and_leaves_the_echo_on_if_it_is_killed():
    Path("agent").write_text(
        "#!/bin/sh\nexec </dev/tty >/dev/tty; trap '' INT; stty -echo; printf 'Password: '\n"
        'read -r word; echo "<$word>"; exec sleep 100'
    )
    Path("agent").chmod(0o755)
    loopback = "--mca transport_tcp_if_include lo"
    with shell_on_a_terminal() as (terminal, converse):
        converse(f'"$MPIRUN" {loopback} -launcher-exec ./agent --host far true\n', "Password: ")
        converse("secret\n", "<secret>")
        converse("\x03", "prompt>")
        assert termios.tcgetattr(terminal)[3] & termios.ECHO
