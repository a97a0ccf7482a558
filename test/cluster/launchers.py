"""The launchers that start jobs on a Cluster, as the words before "-n N PROGRAM"."""

import re
import shutil
import subprocess
from pathlib import Path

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

SSHD_CONF = """
Port 2222
HostKey {folder}/key
AuthorizedKeysFile {folder}/key.pub
Banner {folder}/hosts
PidFile none
StrictModes no
UsePAM no
"""

SSH_CONF = """
IdentityFile {folder}/key
UserKnownHostsFile {folder}/known
StrictHostKeyChecking no
BatchMode yes
"""

GRID_ENGINE = Path("/usr/share/gridengine")

# A parallel environment that lets a job start tasks on its hosts.
GRID_ENGINE_PE = """pe_name mpi
slots 99
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule $round_robin
control_slaves TRUE
job_is_first_task FALSE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
"""

QUIET = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)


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
    for host, daemon in [("h1", "slurmctld"), *((host, "slurmd") for host in cluster.hosts)]:
        cluster.run(host, *configured, "setsid", "-f", daemon, "-D", **QUIET)
    ready = 'until [ "$(sinfo -h -o %t:%D)" = "idle:$0" ]; do sleep 0.1; done'
    cluster.run("h1", *configured, "sh", "-c", ready, len(cluster.hosts), timeout=120)
    return configured


def start_sshd(cluster):
    """Starts OpenSSH on port 2222 of each host. Returns the command to log in, with no port."""
    need("ssh", "ssh-keygen", "sshd")
    folder = cluster.folder
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    (folder / "sshd.conf").write_text(SSHD_CONF.format(folder=folder))
    (folder / "ssh.conf").write_text(SSH_CONF.format(folder=folder))
    start = 'mkdir /run/sshd; "$0" -f "$1"; until ss -ltn | grep -q :2222; do sleep 0.02; done'
    for host in cluster.hosts:
        cluster.run(host, "sh", "-ec", start, shutil.which("sshd"), folder / "sshd.conf", **QUIET)
    return f"ssh -F {folder}/ssh.conf"


def configure(text, **settings):
    for name, value in settings.items():
        text = re.sub(rf"(?m)^{name}\s.*", f"{name} {value}", text)
    return text


def start_grid_engine(cluster, slots):
    """Starts a cell whose queue has the environment "mpi". Returns the words before a client."""
    need("sge_qmaster", "sge_execd", "qsub", "qrsh")
    root, tools = cluster.folder / "sge", Path("/usr/lib/gridengine")
    for name in "default/common", "database", "qmaster", "execd":
        (root / name).mkdir(parents=True)
    for name in "bin", "lib", "util", "utilbin":
        (root / name).symlink_to(f"/var/lib/gridengine/{name}")
    bootstrap = configure(
        (GRID_ENGINE / "default-bootstrap").read_text(),
        admin_user="none",
        spooling_params=root / "database",
        qmaster_spool_dir=root / "qmaster",
    )
    (root / "default/common/bootstrap").write_text(bootstrap)
    (root / "default/common/act_qmaster").write_text("h1\n")
    settings = {"min_uid": 0, "min_gid": 0, "mailer": "/bin/true", "load_report_time": "00:00:01"}
    defaults = (GRID_ENGINE / "default-configuration").read_text()
    (root / "global").write_text(configure(defaults, execd_spool_dir=root / "execd", **settings))
    configured = ["env", f"SGE_ROOT={root}", "SGE_CELL=default"]

    def admin(*command, host="h1", **options):
        return cluster.run(host, *configured, *command, **options).stdout

    def load(option, text):
        (root / "object").write_text(text)
        admin("qconf", option, root / "object")

    admin(tools / "spoolinit", "berkeleydb", "libspoolb", root / "database", "init")
    admin(tools / "spooldefaults", "configuration", root / "global")
    admin(tools / "spooldefaults", "complexes", GRID_ENGINE / "util/resources/centry")
    admin(tools / "spooldefaults", "usersets", GRID_ENGINE / "util/resources/usersets")
    admin(tools / "spooldefaults", "managers", "root")
    admin("sge_qmaster", **QUIET)
    admin("sh", "-c", "until qconf -as h1; do sleep 0.1; done")
    admin("qconf", "-ah", ",".join(cluster.hosts[1:]))
    load("-Msconf", configure(admin("qconf", "-ssconf"), schedule_interval="0:0:1"))
    load("-Ap", GRID_ENGINE_PE)
    queue = {"qname": "main", "pe_list": "mpi", "load_thresholds": "NONE", "shell": "/bin/sh"}
    hosts = " ".join(cluster.hosts)
    load("-Aq", configure(admin("qconf", "-sq"), hostlist=hosts, slots=slots, **queue))
    for host in cluster.hosts:
        admin("sge_execd", host=host, **QUIET)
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
