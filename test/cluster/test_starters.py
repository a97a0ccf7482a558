"""The commands that start daemons. Slurm's tests are in test_mpirun.py.

OpenSSH and Grid Engine are real. PBS, LSF and Flux are scripts that take the arguments, and pass on
the input and the environment, as their manuals say.
"""

import os
import shutil
from pathlib import Path

from cluster import launchers
from cluster.hosts import Cluster
from cluster.test_mpirun import WHERE, hosts_of, said
from harness import BUILD, MPIRUN, program, slow

ENTER = 'nsenter -t "$(cat {folder}/$host)" -n -u -i -m'

PBS_TMRSH = f"""
host=$1; shift
exec {ENTER} env -i PATH=/usr/bin:/bin PBS_NODENUM=$host "$@" </dev/null >/dev/null 2>&1
"""
BLAUNCH = f"""
host=$1; shift
exec {ENTER} sh -c "$*" </dev/null
"""
FLUX = f"""
[ "$1 $2" != "getattr hostlist" ] || exec echo 'h[1-3]'
[ $1 = run ] || exit 1
shift
while case $1 in --requires=host:*) hosts=${{{{1#*:}}}} ;; -*) ;; *) false ;; esac; do shift; done
for host in $(echo $hosts | tr , '\\n' | sort -r); do {ENTER} "$@" </dev/null & done
wait
"""


def script(name, text):
    path = Path("tools", name).resolve()
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def run_in_batch_job(name, text, variables, *words):
    with Cluster(3) as cluster:
        tool = script(name, "echo >>used\n" + text.format(folder=cluster.folder))
        script("ssh", "exit 99")
        env = variables | {"PATH": f"{tool.parent}:{os.environ['PATH']}"}
        job = cluster.run("h1", MPIRUN, *words, env=env)
    assert Path("used").exists() and not job.stderr
    return job


def test_a_pbs_job_starts_daemons_through_pbs_tmrsh():
    Path("nodes").write_text("h1\nh2\nh2\nh3\n")
    variables = {"PBS_ENVIRONMENT": "PBS_BATCH", "PBS_JOBID": "1.x", "PBS_NODEFILE": "nodes"}
    show = "sh", "-c", "echo $PMI_RANK $PBS_NODENUM"
    job = run_in_batch_job("pbs_tmrsh", PBS_TMRSH, variables | {"PBS_NODENUM": "h1"}, *show)
    assert hosts_of(job) == "h1 h2 h2 h3"
    assert not list(Path.home().glob(".sonde*"))


def test_an_lsf_job_starts_daemons_through_blaunch():
    variables = {"LSB_JOBID": 7, "LSB_MCPU_HOSTS": "h1 1 h2 2 h3 1 "}
    job = run_in_batch_job("blaunch", BLAUNCH, variables, program("cluster/actor.c"), "talk")
    assert hosts_of(job) == "h1 h2 h2 h3"


def test_a_flux_instance_starts_daemons_through_flux_run():
    variables = {"FLUX_URI": "local:///nowhere"}
    job = run_in_batch_job("flux", FLUX, variables, "-ppn", 1, program("cluster/actor.c"), "talk")
    assert hosts_of(job) == "h1 h2 h3"


@slow
def test_a_grid_engine_job_starts_daemons_through_qrsh():
    Path("job").write_text(f"{MPIRUN} {program('cluster/actor.c')} talk\n")
    with Cluster(3) as cluster:
        qsub = [*launchers.start_grid_engine(cluster, 2), "qsub", "-sync", "y", "-cwd"]
        cluster.run("h1", *qsub, "-pe", "mpi", 6, "-o", "out", "-e", "err", "job", timeout=120)
        accounts = (cluster.folder / "sge/default/common").joinpath("accounting")
        tasks = f"until [ $(grep -c :mpi: {accounts}) = 3 ]; do sleep 0.2; done"
        cluster.run("h1", "sh", "-c", tasks)
    hosts = sorted(line.split()[1] for line in Path("out").read_text().splitlines())
    assert hosts == ["h1", "h1", "h2", "h2", "h3", "h3"] and not Path("err").read_text()


def test_openssh_starts_daemons_in_a_tree_with_arguments_users_and_ports():
    Path("file").write_text("h1\nroot@h2 port=2222\nh3 user=root port=2222\n")
    with Cluster(3) as cluster:
        ssh = launchers.start_sshd(cluster)
        chain = ["--mca", "launch_fanout", 1, "--hostfile", "file"]
        origin = "sh", "-c", "echo $PMI_RANK ${SSH_CLIENT%% *}"
        job = cluster.run(
            "h1", MPIRUN, "-launcher-exec", ssh, *chain, *origin, env={"SSH_CLIENT": "-"}
        )
        assert hosts_of(job) == f"- {cluster.address('h1')} {cluster.address('h2')}"
        assert not job.stderr  # such as the banner

        kubernetes = {"OMPI_MCA_plm_rsh_args": f"{ssh.removeprefix('ssh')} -p 2222"}
        talk = program("cluster/actor.c"), "talk"
        job = cluster.run("h1", MPIRUN, "--host", "h2:2,h3", *talk, env=kubernetes)
        assert hosts_of(job) == "h2 h2 h3" and not job.stderr

        job = cluster.run("h1", MPIRUN, "-launcher-exec", ssh, "--host", "h2", "true", status=1)
        assert len(said(job)) == 1 and "port 22: Connection refused" in job.stderr


def test_a_starter_that_fails_or_hangs_gives_one_plain_message():
    with Cluster(2) as cluster:
        for agent, options, clues in (
            ("/absent/ssh", [], ["ssh cannot be run: No such file"]),
            (
                script("a", "printf '\\033[2Jdenied\\n' >&2; exit 255"),
                [],
                ["status 255", "[2Jdenied"],
            ),
            (script("b", "echo Password:; sleep 100"), [], ["within 1 s", "Password:"]),
            (cluster.ssh, ["--prefix", "/absent"], ["/absent/bin/mpirun: not found"]),
        ):
            patience = ["--mca", "launch_timeout", 1] if "within 1 s" in clues else []
            command = [MPIRUN, "-launcher-exec", agent, *patience, *options, "--host", "h1,h2"]
            job = cluster.run("h1", *command, "touch", "ran", status=1)
            assert len(said(job)) == 1 and "cannot start a daemon on h2" in job.stderr, job.stderr
            assert all(clue in job.stderr for clue in clues) and "\033" not in job.stderr, (
                job.stderr
            )
            assert not Path("ran").exists()
        cluster.run("h1", "sh", "-c", "while pgrep -fx 'sleep 100'; do sleep 0.05; done")


def test_one_daemon_that_fails_under_a_starter_of_all_is_named_without_the_time_out():
    with Cluster(3) as cluster:
        tool = script("flux", FLUX.format(folder=cluster.folder))
        env = {"FLUX_URI": "local:///nowhere", "PATH": f"{tool.parent}:{os.environ['PATH']}"}
        options = ["--mca", "launch_timeout", 1000, "-ppn", 1, "true"]
        cluster.run("h3", "ip", "link", "set", "eth0", "down")
        job = cluster.run("h1", MPIRUN, *options, env=env, status=1)
    assert len(said(job)) == 1 and "on h3" in job.stderr and "reach" in job.stderr, job.stderr


@slow
def test_one_daemon_that_fails_under_srun_is_named_without_the_time_out():
    with Cluster(3) as cluster:
        command = [*launchers.mpirun(cluster, 1, "slurm"), "--mca", "launch_timeout", 1000, "true"]
        cluster.run("h3", "mount", "-t", "tmpfs", "tmpfs", BUILD / "bin")
        job = cluster.run("h1", *command, status=1)
    assert len(said(job)) == 1 and "h3" in job.stderr and "No such file" in job.stderr, job.stderr


def test_a_daemon_that_cannot_reach_mpirun_says_so():
    with Cluster(2) as cluster:
        cluster.cut("h2")
        command = [*launchers.mpirun(cluster, 1), "--mca", "network_timeout", 2, "true"]
        job = cluster.run("h1", *command, status=1)
    assert len(said(job)) == 1 and "cannot reach mpirun" in job.stderr, job.stderr


def test_mpirun_logs_in_itself_where_the_other_hosts_cannot():
    with Cluster(3) as cluster:
        agent = script("a", f'echo Welcome; [ $(hostname) = h1 ] && exec {cluster.ssh} "$@"')
        options = ["-launcher-exec", agent, "--mca", "launch_fanout", 1, "--host", "h1,h2,h3"]
        job = cluster.run("h1", MPIRUN, *options, *WHERE)
    assert hosts_of(job) == "h1 h2 h3" and not job.stderr


def test_an_agent_that_passes_on_no_input_works_too():
    with Cluster(3) as cluster:
        agent = script("a", f'exec {cluster.ssh} "$@" </dev/null')
        job = cluster.run("h1", MPIRUN, "-launcher-exec", agent, "--host", "h2,h3", *WHERE)
    assert hosts_of(job) == "h2 h3" and not job.stderr and not list(Path.home().glob(".sonde*"))


def test_a_prefix_stays_text_and_no_command_line_holds_the_secret():
    prefix = Path("it's a $(touch run) `touch run`; tree").resolve()
    for folder in "bin", "lib":
        shutil.copytree(BUILD / folder, prefix / folder, symlinks=True)
    with Cluster(2) as cluster:
        agent = script("a", f'tee secret | {cluster.ssh} "$@"')
        show = "sh", "-c", "command -v mpirun; ps -eww -o args"
        job = cluster.run(
            "h1", MPIRUN, "-launcher-exec", agent, "--prefix", prefix, "-H", "h2", *show
        )
        assert not list(Path.cwd().rglob("run"))
    assert job.stdout.startswith(f"{prefix}/bin/mpirun\n") and "--daemon" in job.stdout
    secret = Path("secret").read_text()[:32]
    assert len(secret) == 32 and secret not in job.stdout
