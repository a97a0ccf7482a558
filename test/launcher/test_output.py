"""The ranks' standard input, output and error."""

import os
import pty
import re
import select
import subprocess
import time
from collections import Counter
from pathlib import Path

from harness import MPIRUN, host_of, mpirun, run

# Each rank writes long lines of its own digit, in pieces, to both streams.
PIECES = """
piece=$(head -c 30000 /dev/zero | tr '\\0' $PMI_RANK)
for line in 1 2 3 4 5 6 7 8; do
    for part in 1 2 3; do printf $piece; printf $piece >&2; done
    echo; echo >&2
done
"""


def pipeline(command, **options):
    return run("bash", "-o", "pipefail", "-c", command, MPIRUN, PIECES, **options)


def test_lines_are_never_torn():
    for sink in ("> out 2>&1", "2>&1 | cat > out", "2>&1 | (sleep 0.3; cat) > out"):
        pipeline(f'"$0" -n 4 sh -c "$1" {sink}')
        expected = {str(rank) * 90000: 16 for rank in range(4)}
        assert Counter(Path("out").read_text().splitlines()) == expected, sink


def test_the_two_streams_stay_apart_and_can_be_tagged():
    script = "sh", "-c", "echo out; echo; printf err >&2"
    job = mpirun(1, *script)
    assert (job.stdout, job.stderr) == ("out\n\n", "err")
    job = mpirun(2, "--tag-output", *script)
    tagged = [f"[1,{rank}]<stdout>: {text}" for rank in (0, 1) for text in ("", "out")]
    assert sorted(job.stdout.splitlines()) == tagged
    assert sorted(job.stderr.splitlines()) == ["[1,0]<stderr>: err", "[1,1]<stderr>: err"]
    assert mpirun(1, "-l", *script).stdout == "[0] out\n[0] \n"
    assert sorted(mpirun(1, "--merge-stderr-to-stdout", *script).stdout.split()) == ["err", "out"]


def test_any_amount_of_input_reaches_rank_0_and_comes_back_unchanged():
    Path("in").write_bytes(os.urandom(8 << 20))
    pipeline('cat in | "$0" -n 3 cat | cmp - in')
    echo = "sh", "-c", "read line && echo $PMI_RANK $line; true"
    assert mpirun(3, "--stdin", 2, *echo, stdin="x\n").stdout == "2 x\n"
    assert mpirun(3, "--stdin", "none", *echo, stdin="x\n").stdout == ""


def test_every_rank_can_get_the_input_even_if_one_does_not_read():
    Path("in").write_bytes(os.urandom(3 << 20))
    rank = "[ $PMI_RANK = 1 ] || { cmp - in && echo same; }"
    for option in "--stdin", "-s":
        assert pipeline(f"\"$0\" -n 4 {option} all sh -c '{rank}' <in").stdout == "same\n" * 3


def test_endless_input_that_nobody_reads_is_left_alone():
    assert pipeline('(yes || true) | "$0" -n 2 --stdin all head -1').stdout == "y\ny\n"


def test_lines_can_have_times_and_prefixes():
    date = r"\[\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}\]"
    for words, expected in (
        ("--timestamp-output", f"{date}<stdout>: x"),
        ("--output tag,timestamp", rf"{date}\[1,0\]<stdout>: x"),
        ("--output TAG-DETAILED", rf"\[1,0\]\[{host_of(0)}:[1-9]\d*\]<stdout>: x"),
        ("--output rank", r"\[0\]<stdout>: x"),
        ("-prepend-pattern %r.%g@%h,%%,%n%", f"0.0@{host_of(0)},%,%n%x"),
    ):
        assert re.fullmatch(
            f"({expected}\n){{2}}", mpirun(1, *words.split(), "printf", "x\nx\n").stdout
        )
    assert "timestamp" in mpirun(1, "--output", "colour", "true", status=2).stderr


def test_output_goes_to_a_file_for_each_rank():
    script = "sh", "-c", "echo out$PMI_RANK; printf err >&2"
    for words, out, err, printed in (
        ("--output-filename a%r", "a%r/1/rank.1/stdout", "a%r/1/rank.1/stderr", True),
        ("--output-filename b:nojobid:nocopy", "b/rank.1/stdout", "b/rank.1/stderr", False),
        ("--output dir=c/d:NOCOPY", "c/d/1/rank.1/stdout", "c/d/1/rank.1/stderr", False),
        ("--output file=e", "e.1.1.out", "e.1.1.err", True),
        ("-outfile-pattern f%r -errfile-pattern g/%r", "f1", "g/1", False),
    ):
        for _ in range(2):  # a second run starts the files anew
            job = mpirun(2, *words.split(), *script)
        assert (Path(out).read_text(), Path(err).read_text()) == ("out1\n", "err"), words
        assert bool(job.stdout) == bool(job.stderr) == printed, words


def test_ranks_can_share_a_file_and_many_files_need_few_descriptors():
    pipeline('"$0" -n 3 -outfile-pattern all -errfile-pattern all sh -c "$1"')
    assert Counter(Path("all").read_text().splitlines()) == {str(r) * 90000: 16 for r in range(3)}
    mpirun(140, "--output-filename", "many:nocopy", "printenv", "PMI_RANK")
    assert Path("many/1/rank.007/stdout").read_text() == "7\n"
    assert Path("many/1/rank.139/stdout").read_text() == "139\n"


def test_a_file_that_cannot_be_written_is_reported():
    Path("plain").touch()
    assert "plain/0" in mpirun(1, "-outfile-pattern", "plain/%r", "touch", "ran", status=2).stderr
    assert not Path("ran").exists()
    job = mpirun(1, "-outfile-pattern", "/dev/full", "echo", "x", status=1)
    assert "to /dev/full: No space left" in job.stderr


def test_a_prompt_reaches_a_pipe_and_other_lines_wait_for_its_end():
    script = """
    if [ $PMI_RANK = 0 ]; then printf 'name? '; until [ -e said ]; do sleep 0.02; done; echo you
    else until [ -e seen ]; do sleep 0.02; done; echo other; touch said; fi"""
    with subprocess.Popen([MPIRUN, "-n", "2", "sh", "-c", script], stdout=subprocess.PIPE) as job:
        try:
            read_until(job.stdout.fileno(), b"name? ")
        finally:
            Path("seen").touch()
        assert job.stdout.read() == b"you\nother\n"


def test_a_line_that_is_never_finished_holds_others_up_only_for_a_while():
    script = """
    if [ $PMI_RANK = 0 ]; then printf "$0"; until [ -e heard ]; do sleep 0.02; done; echo rest
    else until [ -e seen ]; do sleep 0.02; done; echo other; fi"""
    for start in "\r10 of 20", "waiting":
        command = [MPIRUN, "-l", "-n", "2", "sh", "-c", script, start]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
            try:
                read_until(job.stdout.fileno(), start.encode())
                Path("seen").touch()
                assert read_until(job.stdout.fileno(), b"other\n") == b"\n[1] other\n"
            finally:
                Path("seen").touch()
                Path("heard").touch()
            assert job.stdout.read() == b"[0] rest\n"
        Path("seen").unlink()
        Path("heard").unlink()


def test_a_line_that_a_full_buffer_has_cut_stays_whole():
    script = """
    if [ $PMI_RANK = 0 ]; then head -c 4096 /dev/zero | tr '\\0' a; sleep 0.8; echo b
    else sleep 0.5; echo other; fi"""
    lines = mpirun(2, "sh", "-c", script).stdout.splitlines()
    assert sorted(lines) == ["a" * 4096 + "b", "other"]


def test_output_of_a_background_process_arrives():
    assert mpirun(1, "sh", "-c", "(sleep 0.1; echo late) &").stdout == "late\n"


def test_a_reader_that_leaves_ends_the_job_quietly():
    job = pipeline('"$0" -n 2 yes | head -1', status=141)
    assert (job.stdout, job.stderr) == ("y\n", "")


def test_a_reader_that_stalls_does_not_stop_the_time_out():
    reader, writer = os.pipe()
    job = mpirun(2, "--timeout", 1, "yes", stdout=writer, status=110)
    assert "timed out" in job.stderr
    os.close(reader)
    os.close(writer)


def test_a_full_disk_is_reported():
    assert "No space left" in pipeline('"$0" -n 2 echo x > /dev/full', status=1).stderr


def test_closed_descriptors_do_no_harm():
    pipeline('"$0" -n 2 sh -c "cat; echo x; touch ran" <&- >&- 2>&-')
    assert Path("ran").exists()


def read_until(terminal, wanted):
    seen, deadline = b"", time.monotonic() + 30
    while wanted not in seen:
        assert select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0], seen
        more = os.read(terminal, 1)
        assert more, seen
        seen += more
    return seen


def test_on_a_terminal_ranks_have_a_pty_and_a_prompt_shows_at_once():
    terminal, inner = pty.openpty()
    script = 'test -t 1 && test -t 2 && printf "name? " && read name && echo "hello $name"'
    command = [MPIRUN, "-n", "1", "sh", "-c", script]
    with subprocess.Popen(command, stdin=inner, stdout=inner, stderr=inner) as job:
        try:
            read_until(terminal, b"name? ")
            os.write(terminal, b"you\n")
            read_until(terminal, b"hello you\r\n")
            assert job.wait(30) == 0
        finally:
            job.kill()


def test_many_ranks_run_under_a_low_limit_on_files():
    job = pipeline('ulimit -Sn 64; "$0" -n 150 sh -c "ulimit -n"')
    assert job.stdout == "64\n" * 150
    job = pipeline('ulimit -n 64; "$0" -n 150 sleep 100', status=1)
    assert "ulimit -n" in job.stderr and job.stderr.count("\n") == 1
