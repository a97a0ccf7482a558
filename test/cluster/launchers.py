"""The launchers that start jobs on a Cluster, as the words before "-n N PROGRAM"."""

import shutil
import subprocess

from harness import MPIRUN, missing, run
from peers import prefix_of

SLURM_CONF = """
ClusterName=test
SlurmctldHost=h1
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir=/run/spool
TmpFS=/run
KillWait=1
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
NodeName=h[1-{count}] CPUs=16
PartitionName=all Nodes=ALL Default=YES
"""


def need(*programs):
    for name in programs:
        if not shutil.which(name):
            missing(name)


def prterun_path():
    """Debian 12 has no PRRTE, so unless it is on PATH it comes from conda-forge."""
    return shutil.which("prterun") or prefix_of("openmpi") / "bin/prterun"


def start_slurm(cluster):
    """Starts the daemons, which end with the cluster. Returns the words before a client."""
    need("mungekey", "munged", "slurmctld", "slurmd", "srun", "sinfo")
    folder = cluster.folder
    (folder / "state").mkdir()
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder, count=len(cluster.hosts)))
    configured = ["env", f"SLURM_CONF={folder}/slurm.conf"]
    run("mungekey", "-c", "-k", folder / "munge.key")
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "log", "pid", "seed")]
    cluster.run("h1", "munged", "--force", f"--socket={folder}/munge.sock", *files)
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    for host, daemon in [("h1", "slurmctld"), *((host, "slurmd") for host in cluster.hosts)]:
        cluster.run(host, *configured, "setsid", "-f", daemon, "-D", **quiet)
    ready = 'until [ "$(sinfo -h -o %t:%D)" = "idle:$0" ]; do sleep 0.1; done'
    cluster.run("h1", *configured, "sh", "-c", ready, len(cluster.hosts), timeout=120)
    return configured


def host_list(cluster, slots):
    return ",".join(f"{host}:{slots}" for host in cluster.hosts)


def hydra(cluster, slots):
    need("mpiexec.hydra")
    agent = ["-launcher", "ssh", "-launcher-exec", cluster.ssh]
    return ["mpiexec.hydra", *agent, "-hosts", host_list(cluster, slots)]


def prterun(cluster, slots):
    # Without -x, ranks on other hosts load the libraries that came with prterun.
    return [
        *(prterun_path(), "--allow-run-as-root", "--prtemca", "plm_ssh_agent", cluster.ssh),
        *("--bind-to", "none", "--map-by", ":oversubscribe", "-x", "LD_LIBRARY_PATH="),
        *("-x", "SONDE_*", "-x", "TEST_*", "--host", host_list(cluster, slots)),
    ]


def srun(cluster, kind):
    """On every host, though it may have to wait for one that is still ending the last job."""
    return [*start_slurm(cluster), "srun", f"--mpi={kind}", "-K", "-Q", "-N", len(cluster.hosts)]


def srun_pmix(cluster, slots):
    return srun(cluster, "pmix")


def srun_pmi2(cluster, slots):
    return srun(cluster, "pmi2")


def mpirun_through(cluster, component="ssh"):
    """Our mpirun with no hosts named yet. For Slurm it runs in an allocation of them all."""
    if component == "slurm":
        return [*start_slurm(cluster), "salloc", "-Q", "-N", len(cluster.hosts), MPIRUN]
    choice = ["--mca", "launch", component, "--mca", "launch_agent", cluster.ssh]
    if component == "prrte":
        return [MPIRUN, *choice, "--mca", "launch_prrte_program", prterun_path()]
    if component == "hydra":
        need("mpiexec.hydra")
    return [MPIRUN, *choice]


def mpirun(cluster, slots, component="ssh"):
    hostfile = cluster.folder / "hostfile"
    hostfile.write_text("".join(f"{host} slots={slots}\n" for host in cluster.hosts))
    return [*mpirun_through(cluster, component), "--hostfile", hostfile]
