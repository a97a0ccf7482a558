"""The tree of daemons: its shape, what it carries to each host, and the loss of one."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import launchers
from cluster.hosts import Cluster
from cluster.test_mpirun import WHERE, hosts_of, said
from cluster.test_starters import script
from harness import MPIRUN, program, slow

# Each daemon is then the parent of the next host's.
CHAIN = ["--mca", "launch_fanout", 1]
NOTHING_LEFT = "while pgrep -x 'actor|survivor|sonde-job|sonde-guard'; do sleep 0.05; done"


def disturb(cluster, command, action, **options):
    """Acts once a job on h1 has made the file "ready". Returns the job."""
    Path("ready").unlink(missing_ok=True)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(cluster.run, "h1", *command, **options)
        while not Path("ready").exists() and not running.done():
            time.sleep(0.01)
        action()
        return running.result()


def test_mpirun_and_each_daemon_hold_only_their_neighbours_connections():
    count = (
        "until [ $(ls | grep -c up) = 10 ]; do sleep 0.05; done; ss -Htn state established | wc -l"
    )
    rank = f"touch up$PMI_RANK; echo $PMI_RANK $({count}); touch seen$PMI_RANK; "
    rank += "until [ $(ls | grep -c seen) = 10 ]; do sleep 0.05; done"
    with Cluster(10) as cluster:
        command = [*launchers.mpirun(cluster, 1), "--mca", "launch_fanout", 2, "sh", "-c", rank]
        counts = [int(word) for word in hosts_of(cluster.run("h1", *command)).split()]
    assert counts[0] == 2 and max(counts) == 3 and sum(counts) == 2 * 9


def test_daemons_that_start_at_once_form_a_tree_too():
    with Cluster(5) as cluster:
        command = [*launchers.mpirun(cluster, 1), *CHAIN, "--mca", "plm_rsh_no_tree_spawn", 1]
        job = cluster.run("h1", *command, program("cluster/actor.c"), "talk")
    assert hosts_of(job) == "h1 h2 h3 h4 h5" and not job.stderr


def test_mpirun_and_the_daemons_listen_only_where_they_may():
    settings = ["--mca", "transport_tcp_if_include", "eth0", "--mca", "tcp_port_range", "7000-7001"]
    with Cluster(2) as cluster:
        for number, host in enumerate(cluster.hosts, 1):
            cluster.add_dead_end(host, "vpn", f"10.88.0.{number}/24")
        job = cluster.run("h1", *launchers.mpirun(cluster, 1), *settings, "ss", "-Htln")
    places = sorted(line.split()[3][:-1] for line in job.stdout.splitlines())
    assert places == ["10.77.0.1:700", "10.77.0.2:700"]


def test_a_host_of_disconnected_children_can_be_lost():
    with Cluster(2) as cluster:
        command = [*launchers.mpirun(cluster, 1), "-n", 1, program("cluster/actor.c"), "outlive"]

        def lose_children():
            cluster.kill("h2")
            Path("lost").touch()

        job = disturb(cluster, command, lose_children, status=1)
    assert job.stdout == "survived\n" and len(said(job)) == 1 and "on h2 was lost" in job.stderr, (
        job
    )


def test_only_hosts_that_get_ranks_get_daemons():
    with Cluster(2) as cluster:
        command = [*launchers.mpirun_through(cluster), "--host", "h2:2,nowhere", "-n", 2]
        assert hosts_of(cluster.run("h1", *command, *WHERE)) == "h2 h2"


def test_each_host_counts_its_own_cores():
    with Cluster(3) as cluster:
        agent = script("a", f"exec {cluster.ssh} $1 HWLOC_SYNTHETIC=pu:${{1#h}} $2 $3 $4")
        options = ["-launcher-exec", agent, "--host", "h2,h3", "--map-by", "ppr:1:hwthread"]
        assert hosts_of(cluster.run("h1", MPIRUN, *options, *WHERE)) == "h2 h2 h3 h3 h3"


def test_ranks_on_other_hosts_get_mpiruns_limits_and_their_hosts_variables():
    show = "sh", "-c", "echo $(umask) $(ulimit -s) $(ulimit -n) $HOSTNAME $TMPDIR $LOGIN"
    limits = "sh", "-c", 'umask 027; ulimit -Ss 4321; ulimit -Sn 333; exec "$@"', "sh"
    with Cluster(2) as cluster:
        login = "HOSTNAME=there TMPDIR=/there LOGIN=yes"
        agent = script("a", f'exec {cluster.ssh} $1 "umask 0; ulimit -Ss 999; {login}" $2 $3 $4')
        command = [*limits, MPIRUN, "-launcher-exec", agent, "-H", "h2", "-x", "TMPDIR=/mine"]
        job = cluster.run("h1", *command, *show, env={"HOSTNAME": "here"})
    assert job.stdout == "0027 4321 333 there /mine yes\n"


def test_spawns_count_the_slots_of_earlier_ones():
    with Cluster(3) as cluster:
        command = [*launchers.mpirun_through(cluster), "--host", "h1,h2,h3", "-n", 1]
        job = cluster.run("h1", *command, program("cluster/actor.c"), "spawn_twice")
    assert hosts_of(job) == "h2 h3"


def test_a_stalled_reader_holds_the_ranks_back_and_loses_nothing():
    rank = "yes $(printf %0999d $PMI_RANK) | head -c 20000000; touch done$PMI_RANK"
    reader = '"$@" | (sleep 1; ls | grep -c done; sort | uniq -c)'
    with Cluster(3) as cluster:
        command = [*launchers.mpirun(cluster, 1), *CHAIN, "sh", "-c", rank]
        lines = cluster.run("h1", "sh", "-c", reader, "sh", *command).stdout.splitlines()
    assert [[int(word) for word in line.split()] for line in lines] == [
        [0],
        *([20000, number] for number in range(3)),
    ]


def test_a_killed_host_is_named_once_and_nothing_is_left():
    with Cluster(4) as cluster:
        command = [*launchers.mpirun(cluster, 1), *CHAIN, program("cluster/actor.c")]
        for part in "stream", "compute":
            job = disturb(cluster, [*command, part], lambda: cluster.kill("h3"), status=1)
            assert len(said(job)) == 1 and "has lost h3" in job.stderr, job.stderr
            cluster.run("h1", "sh", "-c", NOTHING_LEFT)


def test_a_host_that_is_lost_after_its_ranks_fails_the_job_only_if_output_is_missing():
    # Rank 1 ends, and its daemon has said so by the time that it has reaped it.
    rank = """
    if [ $PMI_RANK = 1 ]; then echo $$ >pid; eval "$0"; exit; fi
    until [ -s pid ] && ! kill -0 $(cat pid) 2>/dev/null; do sleep 0.02; done; sleep 0.3
    touch ready; until [ -e lost ]; do sleep 0.02; done; sleep 0.3"""
    with Cluster(2) as cluster:

        def lose():
            cluster.kill("h2")
            Path("lost").touch()

        for last, status, clue in ("(sleep 100; echo x) &", 1, "output"), ("echo", 0, "No rank"):
            command = [*launchers.mpirun(cluster, 1), "sh", "-c", rank, last]
            job = disturb(cluster, command, lose, status=status)
            assert len(said(job)) == 1 and clue in job.stderr, job.stderr
            Path("lost").unlink()
            Path("pid").unlink()


def test_nothing_outlives_a_killed_mpirun_even_with_a_daemon_killed_too():
    with Cluster(4) as cluster:
        wrapped = "sh", "-c", '"$0" compute; exit', program("cluster/actor.c")
        command = [*launchers.mpirun(cluster, 1), *CHAIN, *wrapped]
        for hosts in ["h1"], ["h1", "h2"]:
            disturb(cluster, command, lambda hosts=hosts: cluster.kill(*hosts), status=None)
            cluster.run("h1", "sh", "-c", NOTHING_LEFT)


def survive(cluster, action, lost, *options, launcher=None):
    """The survivors' output must be whole, though some was on its way through a lost host."""
    kept = [host for host in cluster.hosts if host not in lost]
    command = [*(launcher or launchers.mpirun(cluster, 2)), *CHAIN, *options, "--with-ft", "ulfm"]
    job = disturb(cluster, [*command, program("cluster/survivor.c"), 2 * len(kept)], action)
    assert len(said(job)) >= len(lost) and all(host in job.stderr for host in lost), job.stderr
    lines = [line.split() for line in job.stdout.splitlines()]
    totals = {rank: int(count) for rank, kind, count in lines if kind == "total"}
    assert len(totals) == 2 * len(kept), job.stderr
    for rank, total in totals.items():
        numbers = [int(words[2]) for words in lines if words[:2] == [rank, "line"]]
        assert numbers == list(range(total)), rank
    return job


def test_with_fault_tolerance_the_subtree_of_a_killed_host_goes_on():
    with Cluster(4) as cluster:
        for lost in ["h2"], ["h2", "h3"]:
            job = survive(cluster, lambda lost=lost: cluster.kill(*lost), lost)
            assert len(said(job)) == len(lost), job.stderr


@slow
def test_with_fault_tolerance_hosts_may_be_killed_in_any_order():
    first = int(os.environ.get("TEST_SEED", "1"))
    with Cluster(7) as cluster:
        for seed in range(first, first + 12):
            chance = random.Random(seed)
            lost = chance.sample(cluster.hosts[1:], chance.randint(1, 4))
            together = chance.randint(1, len(lost))

            def kill(groups=(lost[:together], *([host] for host in lost[together:]))):
                for hosts in groups:
                    cluster.kill(*hosts)

            survive(cluster, kill, lost, "--mca", "launch_fanout", chance.randint(1, 2))


@slow
def test_with_fault_tolerance_the_subtree_of_a_silent_host_goes_on():
    with Cluster(4) as cluster:
        survive(cluster, lambda: cluster.cut("h2"), ["h2"], "--mca", "network_timeout", 3)
        cluster.run("h1", "sh", "-c", NOTHING_LEFT)


@slow
def test_with_fault_tolerance_a_job_under_openssh_or_slurm_outlives_a_host():
    with Cluster(3) as cluster:
        ssh = f"{launchers.start_sshd(cluster)} -p 2222"
        launcher = [MPIRUN, "-launcher-exec", ssh, "--host", "h1:2,h2:2,h3:2"]
        survive(cluster, lambda: cluster.kill("h2"), ["h2"], launcher=launcher)
    with Cluster(3) as cluster:
        launcher = launchers.mpirun(cluster, 2, "slurm")
        survive(cluster, lambda: cluster.kill("h2"), ["h2"], launcher=launcher)


def test_a_deadlock_and_a_time_out_show_the_ranks_of_all_hosts():
    soon = ["--mca", "diagnose_deadlock_after", 1, "--on-deadlock", "abort"]
    with Cluster(3) as cluster:
        for options, status in (soon, 35), (["--timeout", 2], 110):
            command = [*launchers.mpirun(cluster, 2), *CHAIN, *options, program("cluster/actor.c")]
            job = cluster.run("h1", *command, "wait", status=status, deadlocks=True)
            assert "ranks 0-5: MPI_Recv" in job.stderr, job.stderr
