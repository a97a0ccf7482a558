"""mpirun on several hosts: where ranks run, what they are given, and how the job ends."""

from pathlib import Path

from cluster import launchers
from cluster.hosts import Cluster
from harness import MPIRUN, program, slow

WHERE = ["sh", "-c", "echo $OMPI_COMM_WORLD_RANK $(hostname)"]


def hosts_of(job):
    lines = sorted(line.split() for line in job.stdout.splitlines())
    return " ".join(words[1] for words in lines)


def said(job):
    return [line for line in job.stderr.splitlines() if line.startswith("sonde:")]


def test_ranks_are_dealt_out_to_hosts():
    Path("file").write_text("h1 slots=1 max_slots=1\nh2:2\nh3\nh3\n")
    with Cluster(3) as cluster:
        mpirun = launchers.mpirun_through(cluster)
        for options, expected in [
            ("--host h1:2,h2", "h1 h1 h2"),
            ("--host localhost,h2", "h1 h2"),
            ("--host h2,h3 -n 5", "h2 h2 h2 h3 h3"),
            ("--host h[1-3]:4 -ppn 2 -n 5", "h1 h1 h2 h2 h3"),
            ("--host h1:1,h2:3 --map-by node", "h1 h2 h2 h2"),
            ("--host h1:2,h2:2 --map-by node", "h1 h2 h1 h2"),
            ("--hostfile file -n 7", "h1 h2 h2 h2 h3 h3 h3"),
            ("--hostfile file --host h2", "h2 h2"),
        ]:
            assert hosts_of(cluster.run("h1", *mpirun, *options.split(), *WHERE)) == expected


def carries_everything(cluster, mpirun):
    Path("sub").mkdir()
    show = 'echo "$A|$B|${#C}|$SONDE_MCA_p2p_window|${PWD##*/}|$MPI_LOCALRANKID|$1|$(cat)"'
    options = ["--host", "h2:2", "--mca", "p2p_window", "1M", "-x", "B=b 'c' $d", "-wdir", "sub"]
    long = "x" * 20000
    job = cluster.run(
        *("h1", *mpirun, *options, "-env", "C", long, "sh", "-c", show, "sh", "--mca -n"),
        env={"A": "a;"},
        stdin="input",
    )
    lines = sorted(job.stdout.splitlines())
    common = "a;|b 'c' $d|20000|1M|sub"
    assert lines == [f"{common}|0|--mca -n|input", f"{common}|1|--mca -n|"] and not said(job), job

    actor = program("cluster/actor.c")
    programs = ["--host", "h2:3", "-n", 1, actor, "talk", ":", "--host", "h1", actor, "talk"]
    job = cluster.run("h1", *mpirun, *programs)
    assert sorted(job.stdout.splitlines()) == ["0 h2 app=0 universe=4", "1 h1 app=1 universe=4"]

    report = ["--report-bindings", "--host", "h1,h2:2"]
    job = cluster.run("h1", *mpirun, *report, "true", env={"HWLOC_SYNTHETIC": "core:4 pu:1"})
    assert "sonde: rank 2 on h2 is bound to processors 2-3." in said(job), job.stderr


def reports_each_end(cluster, mpirun):
    actor = program("cluster/actor.c")
    for words, status, message in [
        ([actor, "end", "abort"], 7, "rank 3 on h2 called MPI_Abort"),
        ([actor, "end", "all_abort"], 7, "called MPI_Abort"),
        ([actor, "end", "kill"], 137, "rank 3 on h2 was killed by signal 9"),
        ([actor, "end", "exit"], 1, "rank 3 on h2 exited with status 0 without calling MPI_Fin"),
        ([actor, "end", "late"], 5, "rank 3 on h2 exited with status 5."),
        (["sh", "-c", "kill $PPID; sleep 100"], 143, "received SIGTERM"),
        (["sh", "-c", '"$0" end exit; sleep 100', actor], 1, "rank 3 on h2 ended without calling"),
        (["-n", 3, actor, "wait", ":", "true"], 1, "rank 3 on h2 exited with status 0 without"),
        (["-n", 3, actor, "wait", ":", "sleep", 0.5], 1, "rank 3 on h2 exited with status 0 with"),
        (["--cpus-per-rank", 9999, "-n", 4, "true"], 2, "9999 cores each"),
        (["./absent"], 127, 'cannot run "./absent"'),
        (["--timeout", 1, "sleep", 100], 110, "timed out"),
    ]:
        job = cluster.run("h1", *mpirun, "--host", "h1:2,h2:2", *words, status=status)
        assert len(said(job)) == 1 and message in said(job)[0], job.stderr
    gone = "while pgrep -x 'actor|sleep' -a | grep -v infinity; do sleep 0.1; done"
    cluster.run("h1", "sh", "-c", gone)


# Sends mpirun each signal when both ranks have answered the one before.
SIGNALLER = """
"$@" >out & job=$!
for step in ready:USR1 ready:USR2 USR2:TERM; do
    until [ "$(grep -c ${step%:*} out)" = 2 ]; do sleep 0.05; done
    [ $step != ready:USR2 ] || until grep -q USR1 out; do sleep 0.05; done
    kill -${step#*:} $job
done
wait $job
"""
SIGNALLED = """
[ $OMPI_COMM_WORLD_RANK = 0 ] || trap 'echo USR1' USR1
trap 'echo USR2' USR2; trap 'echo TERM; exit' TERM
echo ready; while :; do sleep 0.05; done
"""


def passes_signals(cluster, mpirun):
    first = mpirun.index(MPIRUN)
    command = [*mpirun[first:], "--host", "h1,h2", "sh", "-c", SIGNALLED]
    Path("out").touch()
    cluster.run("h1", *mpirun[:first], "sh", "-c", SIGNALLER, "sh", *command, status=143)
    heard = [word for word in Path("out").read_text().split() if word in ("USR1", "USR2", "TERM")]
    assert heard == ["USR1", "USR2", "USR2", "TERM", "TERM"]


def spawns_on_other_hosts(cluster, mpirun):
    actor = program("cluster/actor.c")
    Path("file").write_text("h2 slots=2\r\n")
    for options, key, expected in [
        ("--host h1:3,h2:2", [], "h1 h1"),
        ("--host h1:2,h2:2", [], "h1 h2"),
        ("--host h1", ["hostfile", "file"], "h2 h2"),
    ]:
        job = cluster.run("h1", *mpirun, *options.split(), "-n", 1, actor, "spawn", *key)
        assert hosts_of(job) == expected and not said(job), job


def add_tests(component):
    def through(check):
        def test():
            with Cluster(2) as cluster:
                check(cluster, launchers.mpirun_through(cluster, component))

        return test if component == "ssh" else slow(test)

    globals()[f"test_{component}_carries_settings_input_and_placement"] = through(
        carries_everything
    )
    globals()[f"test_{component}_gives_the_status_and_one_message"] = through(reports_each_end)
    globals()[f"test_{component}_passes_signals_on"] = through(passes_signals)
    globals()[f"test_{component}_spawns_on_other_hosts"] = through(spawns_on_other_hosts)


for each in ("ssh", "hydra", "prrte", "slurm"):
    add_tests(each)


def test_a_host_that_ssh_cannot_reach_ends_the_job():
    with Cluster(1) as cluster:
        for component in "ssh", "hydra":
            mpirun = [*launchers.mpirun_through(cluster, component), "--host", "h1,nowhere"]
            job = cluster.run("h1", *mpirun, "sleep", 100, status=1, timeout=30)
            assert len(said(job)) == 1 and "cannot start a daemon on nowhere" in job.stderr
            assert "Could not resolve" in job.stderr, job.stderr


def test_a_spawn_on_another_host_fails_like_one_here():
    with Cluster(2) as cluster:
        settings = {"SONDE_MCA_launch_agent": cluster.ssh}
        command = [MPIRUN, "-n", 1, program("cluster/actor.c"), "bad_spawns"]
        job = cluster.run("h1", *command, env=settings, status=137)
    assert "0 h2 app=1" in job.stdout
    assert len(said(job)) == 1 and "on h2 was killed by signal 9" in said(job)[0], job.stderr


def test_a_slurm_allocation_needs_no_option():
    with Cluster(2) as cluster:
        *salloc, mpirun = launchers.mpirun_through(cluster, "slurm")
        job = cluster.run("h1", *salloc, "--ntasks-per-node=2", mpirun, *WHERE)
        assert hosts_of(job) == "h1 h1 h2 h2"
        talk = ["-ppn", 1, program("cluster/actor.c"), "talk"]
        assert hosts_of(cluster.run("h1", *salloc, "-c", 2, mpirun, *talk)) == "h1 h2"
        shell = ["srun", "-N1", "-n1"]  # a step, which holds the host's processors
        assert hosts_of(cluster.run("h1", *salloc, *shell, mpirun, "-ppn", 1, *WHERE)) == "h1 h2"
