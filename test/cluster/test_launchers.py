"""Jobs on two hosts under each launcher: a short form, the MPI tests and mpi4py's suite."""

import os
import re
import tempfile

from apps import test_mpi4py
from cluster import launchers
from cluster.hosts import Cluster
from harness import MPIRUN, program, run, slow
from peers import prefix_of
from run import find_programs

LAUNCHERS = ("hydra", "prterun", "srun_pmi2", "srun_pmix", "mpirun")

# What these check holds on one host only: shared memory, loopback, no ports.
ONE_HOST = r"coll/shared|connect_threads|rma/threads|args=(guest|crowd|idle|huge|large)"
PRTERUNS_NOISE = r".*plm:ssh: Warning: setpgid.*\n"


def places(job):
    return sorted(tuple(line.split()[:2]) for line in job.stdout.splitlines())


def short_form(kind):
    actor = program("cluster/actor.c")
    with Cluster(2) as cluster:
        launcher = getattr(launchers, kind)(cluster, 2)
        agent = {"SONDE_MCA_launch_agent": cluster.ssh}

        def play(*words):
            return cluster.run("h1", *launcher, "-n", 4, actor, *words, env=agent)

        assert places(play("talk")) == [("0", "h1"), ("1", "h1"), ("2", "h2"), ("3", "h2")]
        assert places(play("spawn")) == [("0", "h2"), ("1", "h2")]
        assert places(play("spawn", "host", "h1,h2")) == [("0", "h1"), ("1", "h2")]
        assert places(play("system")) == [("0", "h2")]
        play("leaders")
        cluster.run("h1", *launcher, "-n", 4, program("cluster/hostmap.c"))
        if kind != "srun_pmix":  # which keeps no names
            play("names")


def mpi_tests(kind):
    failures = []
    with Cluster(2) as cluster:
        launcher = getattr(launchers, kind)(cluster, 1)
        for name, is_slow, case in find_programs():
            source, ranks, settings = case.args
            if (
                not name.startswith("mpi/")
                or is_slow
                or int(ranks) < 2
                or re.search(ONE_HOST, name)
            ):
                continue
            if kind == "prterun" and name.startswith("mpi/info/"):
                continue  # no variable of its gives the size, which the test asks before MPI_Init
            variables = [f"{key}={value}" for key, value in settings.items() if "SONDE_" in key]
            arguments = settings["args"].split(",") if "args" in settings else []
            command = [*launcher, "-n", ranks, "env", *variables, program(source), *arguments]
            os.chdir(tempfile.mkdtemp(dir=cluster.folder))
            spread = {"TEST_SPANS_HOSTS": 1}
            job = cluster.run("h1", *command, env=spread, status=None, timeout=300)
            if job.returncode or re.sub(PRTERUNS_NOISE, "", job.stderr):
                failures.append(f"{name}: status {job.returncode}\n{job.stderr[-600:]}")
    assert not failures, "\n".join(failures)


def mpi4py_suite(kind):
    test_mpi4py.prepare()
    command = [test_mpi4py.PYTHON, test_mpi4py.SOURCE / "test/main.py", "--no-builddir"]
    with Cluster(2) as cluster:
        launcher = getattr(launchers, kind)(cluster, 1)
        report = cluster.run("h1", *launcher, "-n", 2, *command, timeout=1500).stderr
    counts = [int(count) for count in re.findall(r"Ran (\d+) tests", report)]
    assert len(counts) == 2 and min(counts) > 2000, report


def add_tests(kind):
    def short():
        short_form(kind)

    # PRRTE has to be downloaded.
    globals()[f"test_{kind}_runs_a_job"] = slow(short) if kind == "prterun" else short
    globals()[f"test_{kind}_passes_the_mpi_tests"] = slow(lambda: mpi_tests(kind))
    globals()[f"test_{kind}_passes_mpi4pys_suite"] = slow(lambda: mpi4py_suite(kind))


for each in LAUNCHERS:
    add_tests(each)


@slow
def test_libpmix_6_works_with_older_servers():
    library = {"SONDE_MCA_pm_pmix_library": prefix_of("pmix6") / "lib/libpmix.so.2"}
    for launcher, parts in (launchers.prterun, ["talk", "names"]), (launchers.srun_pmix, ["talk"]):
        with Cluster(2) as cluster:
            command = [*launcher(cluster, 2), "-n", 4, program("cluster/actor.c")]
            for part in parts:
                cluster.run("h1", *command, part, env=library)


def test_another_launchers_ranks_report_a_failure_to_start_once():
    unusable = {"SONDE_MCA_transport": "tcp", "SONDE_MCA_transport_tcp_if_include": "absent0"}
    for launcher in (launchers.hydra, launchers.srun_pmi2):
        with Cluster(2) as cluster:
            command = [*launcher(cluster, 2), "-n", 4, program("cluster/actor.c"), "wait"]
            job = cluster.run("h1", *command, env=unusable, status=None)
        assert job.returncode and job.stderr.count("sonde:") == 1, job.stderr
        assert "absent0" in job.stderr


def test_a_rank_that_cannot_reach_its_pmix_server_does_not_run_alone():
    variables = {"PMIX_NAMESPACE": "gone", "PMIX_RANK": 1}
    with Cluster(1) as cluster:
        job = cluster.run("h1", program("tools/hello.c"), env=variables, status=None)
    assert job.returncode and not job.stdout
    assert "PMIX_RANK" in job.stderr and "cannot be reached" in job.stderr


def test_mpirun_names_the_package_when_nothing_can_start_a_daemon():
    job = run(MPIRUN, "--host", "h1,h2", "/bin/true", env={"PATH": "/nowhere"}, status=2)
    assert "package openssh-client" in job.stderr
