"""The hosts that batch systems give, from variables, files and commands as they document them."""

import os
import socket
from pathlib import Path

from harness import MPIRUN, run
from launcher.maps import dry_run, hosts, refusal

SLURM = {"SLURM_JOB_ID": 1, "SLURM_JOB_NODELIST": "n[1-2]", "SLURM_TASKS_PER_NODE": "2,1"}
PBS = {"PBS_JOBID": "1.server", "PBS_NODEFILE": "nodes"}
HERE = socket.gethostname()


def test_each_system_gives_its_hosts_and_slots():
    Path("nodes").write_text("n1\nn2\nn1\n")
    Path("queues").write_text("n1 1 a.q@n1 UNDEFINED\nn2 1 a.q@n2 0,0:0,1\nn1 1 b.q@n1 <NULL>\n")
    Path("operator").write_text("n1 slots=2\nn2:1\n")
    for variables in (
        SLURM,
        PBS,
        {"LSB_JOBID": 1, "LSB_MCPU_HOSTS": "n1 2 n2 1 "},
        {"LSB_JOBID": 1, "LSB_DJOB_HOSTFILE": "nodes"},
        {"LSB_JOBID": 1, "LSB_HOSTS": "n1 n1 n2"},
        {"JOB_ID": 1, "PE_HOSTFILE": "queues"},
        {"PBS_NODEFILE": "nodes"},
        {"LSB_HOSTS": "n1 n1 n2"},
        {"PE_HOSTFILE": "queues"},
        {"COBALT_NODEFILE": "nodes"},
        {"LOADL_HOSTFILE": "nodes"},
        {"OMPI_MCA_orte_default_hostfile": "operator"},
        {"PRTE_MCA_prte_default_hostfile": "operator"},
        {"HYDRA_HOST_FILE": "operator"},
        {"I_MPI_HYDRA_HOST_FILE": "operator"},
    ):
        assert hosts("", variables) == "n1 n1 n2", variables
        assert hosts("--pernode", variables) == "n1 n2", variables
        assert hosts("-H other", variables) == "other", variables


def test_flux_is_asked_and_comes_before_the_system_that_it_runs_in():
    Path("flux").write_text('#!/bin/sh\n[ "$*" = "getattr hostlist" ] && echo "f[0-1]"\n')
    Path("flux").chmod(0o755)
    flux = {"FLUX_URI": "local:///none", "PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    assert hosts("", SLURM | flux).split() == ["f0"] * 8 + ["f1"] * 8
    assert hosts("-n 1", flux | {"FLUX_JOB_ID": "f1"}) == HERE
    Path("flux").write_text("#!/bin/sh\necho no broker >&2; exit 1\n")
    assert "no broker" in refusal("", flux)


def test_options_choose_within_an_allocation_or_do_without_it():
    assert hosts("-H +n1", SLURM) == "n2"
    assert hosts("-n 1 -rmk user", SLURM) == HERE
    assert hosts("-rmk pbs", SLURM) == "n1 n1 n2"
    assert hosts("-n 1 -rmk pbs") == HERE
    assert hosts("-n 1 --mca ras ^slurm", SLURM) == HERE
    assert hosts("-n 1 --mca ras ^gridengine", SLURM) == "n1"
    Path("default").write_text("# no host\n")
    assert hosts("-n 1 --default-hostfile default", SLURM) == "n1"
    assert hosts("-n 1 --default-hostfile default") == HERE


def test_a_launcher_that_only_other_mpis_have_is_warned_of():
    assert "ignores -bootstrap" in dry_run("-bootstrap pdsh", SLURM).stderr
    assert "Valid values" in refusal("-bootstrap shh")


def test_an_allocation_that_cannot_be_read_is_no_reason_to_stay_on_this_host():
    assert "PBS's allocation: cannot read the host file nodes" in refusal("", PBS)
    assert "lacks its number" in refusal("", {"LSB_JOBID": 1, "LSB_MCPU_HOSTS": "n1 2 n2"})
    assert "each host a count" in refusal("", SLURM | {"SLURM_TASKS_PER_NODE": "2(x"})
    assert hosts("-H a", PBS) == "a"


def test_an_allocation_of_this_host_gives_the_number_of_ranks():
    Path("nodes").write_text("localhost\n" * 5)
    one = SLURM | {"SLURMD_NODENAME": "n1", "SLURM_JOB_NODELIST": "n1", "SLURM_TASKS_PER_NODE": 5}
    for variables in (PBS, one):
        assert run(MPIRUN, "echo", "x", env=variables).stdout == "x\n" * 5
