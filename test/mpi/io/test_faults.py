"""Runs faults.c on file systems that are small or read-only, and kills it."""

import os
from pathlib import Path

from harness import MPIRUN, Skip, mpirun, program, run

# Keeps the shared pointer as it is kept across hosts.
IN_RANK_0 = ("--mca", "io_shared_pointer", "rank0")


def on_small_disk(preparation, *arguments):
    """Runs three ranks in a tmpfs of 256 KiB that only they see."""
    unshare = ["unshare", "--mount"] + ["--map-root-user"] * (os.geteuid() != 0)
    mount = "mount -t tmpfs -o size=256k tmpfs disk"
    Path("disk").mkdir(exist_ok=True)
    if run(*unshare, "sh", "-c", mount, status=None).returncode:
        raise Skip("mount namespaces are not allowed")
    script = f'{mount} && cd disk && {preparation} && exec "$@"'
    run(*unshare, "sh", "-c", script, "sh", MPIRUN, "-n", 3, *arguments)


def test_a_full_disk_never_passes_for_success():
    on_small_disk("true", program("mpi/io/faults.c"), "full")


def test_the_shared_pointer_needs_no_writable_folder():
    Path("data").write_bytes(bytes(range(64)))
    preparation = "cp ../data . && mount -o remount,bind,ro ../disk"
    case = (program("mpi/io/faults.c"), "read-only")
    on_small_disk(preparation, *case)
    on_small_disk(preparation, *IN_RANK_0, *case)
    assert sorted(os.listdir()) == ["data", "disk"]


def test_all_may_write_a_file_that_is_created_read_only():
    as_a_user = ["setpriv", "--inh-caps=-dac_override", "--bounding-set=-dac_override"]
    run(*as_a_user * (os.geteuid() == 0), MPIRUN, "-n", 2, program("mpi/io/faults.c"), "create")


def test_a_killed_job_leaves_only_its_data():
    for options in ((), IN_RANK_0):
        job = mpirun(3, *options, program("mpi/io/faults.c"), "die", status=None)
        assert job.returncode != 0
        assert os.listdir() == ["data"]
        assert Path("data").read_text() == "xxx"
        Path("data").unlink()
