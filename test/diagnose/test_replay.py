"""mpirun --record, --replay and --shuffle."""

from pathlib import Path

from diagnose.reports import bugs, expect
from harness import mpirun, slow

RANKS = 4


def racy(*words, **options):
    *settings, change = words
    return mpirun(RANKS, *settings, bugs("racy.c"), change, **options)


def replays(count, *options):
    recorded = racy("--record", "run", *options, "none").stdout
    assert len(recorded.splitlines()) == 14
    assert racy("none").stdout != recorded
    for _ in range(count):
        assert racy("--replay", "run", "none").stdout == recorded


def test_every_kind_of_race_is_repeated():
    replays(3)


def test_so_is_a_shuffled_run():
    replays(2, "--shuffle", 7)


@slow
def test_a_hundred_times_of_a_hundred():
    replays(100, "--shuffle", 1)


def test_a_record_that_was_cut_short_is_replayed_as_far_as_it_goes():
    recorded = racy("--record", "run", "kill", status=137).stdout
    assert len(recorded.splitlines()) == 9
    assert racy("--replay", "run", "kill", status=137).stdout == recorded
    assert racy("--replay", "run", "none").stdout.startswith(recorded)
    record = Path("run/rank-0.record")
    record.write_bytes(record.read_bytes()[: 24 * 7 + 5])
    assert racy("--replay", "run", "none").stdout.split("\n")[0] == recorded.split("\n")[0]


def test_a_replay_that_diverges_stops_and_names_the_call():
    racy("--record", "run", "none")
    report = racy("--replay", "run", "call", status=1).stderr
    expect(report, "MPI_Mprobe @other_call, but the recorded run called MPI_Probe.", "racy.c")
    soon = ("--mca", "diagnose_deadlock_after", 1)
    report = racy("--replay", "run", *soon, "silence", status=1, deadlocks=True).stderr
    expect(report, "with tag 9 on MPI_COMM_WORLD @testany", "racy.c")
    assert "the replay has diverged" in report


def test_a_wrong_record_is_refused():
    assert "cannot read the record" in racy("--replay", "run", "none", status=1).stderr
    racy("--record", "run", "none")
    assert "in a job of 4" in mpirun(2, "--replay", "run", bugs("racy.c"), status=1).stderr
    record = Path("run/rank-1.record")
    good = record.read_bytes()
    for bad, reason in (good[:12] + b"\2" + good[13:], "has format"), (b"", "is no record"):
        record.write_bytes(bad)
        assert reason in racy("--replay", "run", "none", status=1).stderr


def test_shuffling_brings_out_an_order_that_is_otherwise_never_seen():
    def first_source(*options):
        return mpirun(3, *options, bugs("misuse.c"), "counts_on_the_order_of_arrival").stdout

    assert first_source() == "1\n"
    assert any(first_source("--shuffle", seed) == "2\n" for seed in range(20))
