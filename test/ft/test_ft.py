"""Jobs that go on when ranks die."""

import os
import random
import re
from functools import cache
from pathlib import Path

from fabric.common import need
from harness import HOSTS, OMPI_INFO, mpirun, program, run, slow
from peers import prefix_of

FIRST_SEED = int(os.environ.get("TEST_SEED", "1"))
TRANSPORTS = ("shm" if len(HOSTS) == 1 else "shm,tcp", "tcp")


def survive(ranks, source, *arguments, deaths, **env):
    """Returns what the survivors printed. A rank that fails a check is one death too many."""
    job = mpirun(ranks, "--with-ft", "ulfm", program(source), *arguments, env=env)
    assert len(job.stderr.splitlines()) == deaths, f"{arguments} {env}\n{job.stderr}"
    return job.stdout.split()


@cache
def uses_ucx_1_13():
    """It fails assertions of its own if a peer is killed while the two connect."""
    asked = os.environ.get("SONDE_MCA_transport") == "ucx"
    return asked and bool(re.search(r"libucp.*\b1\.13\.", run(OMPI_INFO, "--probe").stdout))


def kill_at_random(work, seed):
    chance = random.Random(seed)
    ranks = chance.choice([3, 4, 5, 8, 10])
    victims = chance.sample(range(ranks), chance.randint(1, min(3, ranks - 1)))
    if work == "agreements" and seed % 2:
        victims = range(len(victims))  # each coordinator in turn
    moment = chance.randrange(20000)
    spread = chance.choice([300, 3000, 30000])
    deaths = [f"{rank}:{moment + chance.randrange(spread)}" for rank in victims]

    Path("outcomes").unlink(missing_ok=True)
    settings = {"TEST_SEED": seed, "SONDE_MCA_coll_shared_after": chance.choice([0, 20, 10**6])}
    if uses_ucx_1_13():
        settings["TEST_CONNECT_FIRST"] = 1
    sums = survive(ranks, "ft/kill.c", work, *deaths, deaths=len(deaths), **settings)
    survivors = set(range(ranks)) - set(victims)
    assert sums == [str(sum(survivors))] * len(survivors), f"seed {seed}"


def kill_in_runs(work, runs):
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        kill_at_random(work, seed)


def test_each_call_has_its_documented_meaning():
    assert survive(6, "ft/calls.c", deaths=3) == ["done"] * 3


def test_a_death_after_a_constructor_does_not_fail_it():
    for how, slow_rank in ("dup", 0), ("idup", 0), ("split", 2), ("cart", 0):
        assert survive(4, "ft/constructors.c", how, slow_rank, deaths=1) == ["done"] * 3


def test_a_rank_may_die_while_mpi_starts():
    for microseconds in (1, 300, 600, 1000, 2000, 4000, 8000):
        assert survive(4, "ft/early.c", microseconds, deaths=1) == ["done"] * 3


def test_a_dead_ranks_whole_messages_arrive_and_its_last_holds_nobody_up():
    assert survive(2, "ft/fragments.c", deaths=1) == ["done"]


def test_ranks_killed_inside_a_send_take_no_shared_memory_with_them():
    small = {"SONDE_MCA_transport": TRANSPORTS[0], "SONDE_MCA_transport_shm_ring_size": "32K"}
    for before in 0, 100:  # through the queue, and through rings
        for length in 8, 30000:
            assert survive(11, "ft/inside_send.c", before, length, deaths=9, **small) == ["done"]


def test_a_dead_ranks_unread_messages_are_received():
    assert survive(2, "ft/last_words.c", deaths=1) == ["done"]


def test_survivors_spawn_replacements():
    assert survive(3, "ft/replace.c", 5, deaths=5) == ["done"] * 3


def test_windows_and_files_do_not_wait_for_the_dead():
    for how in ("allocate", "create"):
        assert survive(3, "ft/windows_and_files.c", how, deaths=1) == ["done"] * 2


def test_ending_an_object_waits_for_the_survivors():
    for transport in TRANSPORTS:
        for moment in ("before", "during"):
            for kind in ("create", "allocate", "shared", "dynamic", "file", "comm"):
                if kind == "shared" and len(HOSTS) > 1:
                    continue
                settings = {"SONDE_MCA_transport": transport}
                assert survive(3, "ft/ending.c", kind, moment, deaths=1, **settings) == ["done"] * 2


def test_ending_an_object_does_not_wait_for_a_member_whose_session_has_ended():
    for transport in TRANSPORTS:
        for moment in ("before", "after"):
            for kind in ("window", "file", "comm"):
                settings = {"SONDE_MCA_transport": transport}
                assert survive(3, "ft/left.c", kind, moment, deaths=1, **settings) == ["done"] * 2


def test_revoking_releases_a_rank_that_is_ending_an_object():
    for transport in TRANSPORTS:
        for order in ("revoke-first", "end-first", "parent-freed"):
            for kind in ("create", "allocate", "file", "comm"):
                if (kind, order) != ("comm", "parent-freed"):
                    settings = {"SONDE_MCA_transport": transport}
                    said = survive(4, "ft/given_up.c", kind, order, deaths=1, **settings)
                    assert said == ["done"] * 3


def test_nothing_lands_in_a_window_that_a_revocation_let_its_rank_free():
    for transport in TRANSPORTS:
        settings = {"SONDE_MCA_transport": transport}
        assert survive(4, "ft/given_up.c", "busy", "-", deaths=1, **settings) == ["done"] * 3


def test_freeing_a_window_ends_the_epochs_that_a_death_cut_short():
    for transport in TRANSPORTS:
        assert survive(3, "ft/epochs.c", deaths=1, SONDE_MCA_transport=transport) == ["done"] * 2


def test_windows_and_files_end_whenever_a_rank_dies():
    for seed in range(FIRST_SEED, FIRST_SEED + 12):
        chance = random.Random(seed)
        victim, microseconds = chance.randrange(4), chance.randrange(1, 30000)
        settings = {"SONDE_MCA_transport": chance.choice(TRANSPORTS)}
        said = survive(4, "ft/churn.c", victim, microseconds, deaths=1, **settings)
        assert said == ["done"] * 3, f"seed {seed}"


def test_a_rank_that_retries_any_call_hears_the_news():
    assert survive(4, "ft/retry.c", deaths=2) == ["done"] * 2


def test_a_broken_communicator_involves_no_other_job():
    assert survive(3, "ft/broken.c", deaths=1) == ["done"] * 2


def test_children_of_a_spawn_that_breaks_do_not_end_the_job():
    job = mpirun(3, "--with-ft", "ulfm", program("ft/broken.c"), "midway")
    assert job.stdout.split() == ["done"] * 2, job.stderr


def test_failures_mean_the_same_over_tcp():
    os.environ["SONDE_MCA_transport"] = "tcp"
    test_each_call_has_its_documented_meaning()
    test_a_rank_may_die_while_mpi_starts()
    test_a_dead_ranks_whole_messages_arrive_and_its_last_holds_nobody_up()
    test_a_dead_ranks_unread_messages_are_received()
    test_survivors_spawn_replacements()
    kill_in_runs("collectives", 3)


def fail_over(transport, **env):
    need(transport)
    os.environ.update(env, SONDE_MCA_transport=transport)
    test_each_call_has_its_documented_meaning()
    test_a_dead_ranks_whole_messages_arrive_and_its_last_holds_nobody_up()
    test_survivors_spawn_replacements()
    kill_in_runs("collectives", 6)


def test_failures_mean_the_same_over_ucx():
    fail_over("ucx")


@slow
def test_failures_mean_the_same_over_newer_ucx():
    fail_over("ucx", LD_LIBRARY_PATH=str(prefix_of("fabrics") / "lib"))
    kill_in_runs("collectives", 100)


@slow
def test_failures_mean_the_same_over_ofi():
    fail_over("ofi")


def test_survivors_of_collectives_shrink_and_get_the_right_sum():
    kill_in_runs("collectives", 10)


def test_agreement_is_unanimous_whoever_dies():
    kill_in_runs("agreements", 10)


@slow
def test_survivors_of_collectives_shrink_in_200_runs():
    kill_in_runs("collectives", 200)


@slow
def test_agreement_is_unanimous_in_200_runs():
    kill_in_runs("agreements", 200)


@slow
def test_survivors_shrink_and_agree_in_200_runs_over_tcp():
    os.environ["SONDE_MCA_transport"] = "tcp"
    kill_in_runs("collectives", 100)
    kill_in_runs("agreements", 100)
