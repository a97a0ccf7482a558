"""mpirun --check on classic mistakes. sound.c has the programs that it must leave in peace."""

from diagnose.reports import bugs, expect
from harness import CFLAGS, Skip, mpirun, run


def check(ranks, bug, status=1):
    return mpirun(ranks, "--check", bugs(), bug, status=status).stderr


def disagreement(bug, about, lines, ranks=2, on="MPI_COMM_WORLD"):
    report = check(ranks, bug)
    expect(report, f"that ranks disagree about the {about} of a collective on {on}.")
    expect(report, "\n".join(lines))
    assert report.count("sonde:") == 1


def test_different_operations():
    lines = [
        "rank 0: MPI_Bcast of 1 MPI_INT with root 0 @bcast",
        "rank 1: MPI_Reduce of 1 MPI_INT with MPI_SUM and root 0 @reduce",
    ]
    disagreement("different_operations", "operation", lines)


def test_different_roots():
    lines = [f"rank {rank}: MPI_Bcast of 1 MPI_INT with root {rank} @roots" for rank in (0, 1)]
    disagreement("different_roots", "root", lines)


def test_different_operators():
    lines = [
        "rank 0: MPI_Iallreduce of 1 MPI_INT with MPI_SUM @operators",
        "rank 1: MPI_Iallreduce of 1 MPI_INT with MPI_MAX @operators",
    ]
    disagreement("different_operators", "operator", lines)


def test_different_counts():
    lines = [
        "rank 0: MPI_Bcast of 10 MPI_INT with root 0 @counts",
        "rank 1: MPI_Bcast of 20 MPI_INT with root 0 @counts",
    ]
    disagreement("different_counts", "size", lines)


def test_a_count_of_zero_on_one_side():
    lines = [f"rank {rank}: MPI_Bcast of {1 - rank} MPI_INT with root 0 @empty" for rank in (0, 1)]
    disagreement("empty_on_one_side", "size", lines)


def test_different_datatypes():
    lines = [
        "rank 0: MPI_Allreduce of 2 MPI_INT with MPI_SUM @datatypes",
        "rank 1: MPI_Allreduce of 2 MPI_FLOAT with MPI_SUM @datatypes",
    ]
    disagreement("different_datatypes", "datatype", lines)


def test_gather_counts_the_whole_buffer():
    lines = ["rank 0: MPI_Gather of 3 MPI_INT into 6 MPI_INT with root 0 @gather"]
    disagreement("gather_counts_the_whole_buffer", "size", lines)


def test_one_bad_count_of_many():
    lines = [
        "rank 0: MPI_Gatherv into 3 MPI_INT with root 0 @v",
        "rank 2: MPI_Gatherv of 2 MPI_INT with root 0",
    ]
    disagreement("one_bad_count_of_many", "size", lines, ranks=3)


def test_write_against_read():
    lines = ["rank 0: MPI_File_write_all @write_all", "rank 1: MPI_File_read_all @read_all"]
    disagreement("write_against_read", "operation", lines, on='file "data"')


def test_fence_against_free():
    lines = ["rank 0: MPI_Win_fence @extra_fence", "rank 1: MPI_Win_free @win_free"]
    disagreement("fence_against_free", "operation", lines, on="a window")


def test_int_received_as_float_is_reported_once():
    report = check(2, "int_received_as_float")
    expect(
        report,
        """
        the types of a message with tag 2 on MPI_COMM_WORLD do not match.
        rank 0 sends 4 MPI_INT @send_int
        rank 1 receives 9 MPI_FLOAT @receive_float
        """,
    )
    assert report.count("sonde:") == 1


def test_members_in_another_order():
    expect(
        check(2, "members_in_another_order"),
        """
        rank 0 sends 5 of a mixed type of 12 bytes @send_record
        rank 1 receives 5 of a mixed type of 12 bytes @receive_record
        """,
    )


def test_short_sends_in_a_ring_are_reported_once_and_go_on():
    assert not mpirun(4, bugs(), "short_sends_in_a_ring").stderr
    report = check(4, "short_sends_in_a_ring")
    expect(
        report,
        """
        sonde: --check found that the program would deadlock here if MPI did not buffer sends.
        ranks 0-3: MPI_Send to rank r+1 with tag 0 on MPI_COMM_WORLD @short_send
        The cycle of waits: 0 -> 1 -> 2 -> 3 -> 0
        """,
    )
    assert report.count("sonde:") == 1


def test_send_completed_before_a_barrier():
    expect(
        check(2, "send_completed_before_a_barrier"),
        """
        rank 0: MPI_Wait for a send to rank 1 with tag 4 on MPI_COMM_WORLD @early_wait
        rank 1: MPI_Barrier on MPI_COMM_WORLD @late_barrier, without rank 0
        """,
    )


def test_a_wrong_tag_is_not_blamed_on_buffering():
    options = ("--check", "--mca", "diagnose_deadlock_after", 1, "--on-deadlock", "abort")
    if "-fsanitize=thread" in CFLAGS:
        raise Skip("the sanitizer's thread rules out a deadlock")
    report = mpirun(2, *options, bugs(), "wrong_tag", status=35, deadlocks=True).stderr
    expect(report, "with tag 8; the receive wants tag 7.")
    assert "buffer" not in report


def test_things_left_behind():
    expect(
        check(2, "things_left_behind"),
        """
        sonde: --check found these left at MPI_Finalize.
        ranks 0-1: 2 communicators never freed, from MPI_Comm_dup @dup
        ranks 0-1: 1 datatype never freed, from MPI_Type_contiguous @contiguous
        rank 0: 1 request never waited for, from MPI_Isend @forgotten
        rank 1: a message with tag 6 that was never received, sent by rank 0 @forgotten
        """,
    )


def test_info_left_behind():
    report = check(1, "info_left_behind", status=0)
    expect(report, "1 info object never freed, from MPI_Info_create @info")


def test_communicator_left_beside_a_session():
    report = check(1, "communicator_left_beside_a_session", status=0)
    expect(report, "1 communicator never freed, from MPI_Comm_dup @beside")


def test_a_wait_that_another_job_can_end_is_no_deadlock():
    assert not check(2, "a_slow_child_is_awaited", status=0)


def test_the_parameter_needs_no_launcher():
    job = run(bugs(), "short_sends_in_a_ring", env={"SONDE_MCA_diagnose_check": "true"}, status=1)
    expect(job.stderr, "rank 0: MPI_Send to rank 0 with tag 0 on MPI_COMM_WORLD @short_send")
