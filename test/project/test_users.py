"""An installation, used by someone other than root, whom the kernel allows less."""

import os
import tempfile
from pathlib import Path

from harness import BUILD, CFLAGS, SOURCE, run, slow
from prebuilt import debian_wrapper

NOBODY = 65534


def jobs_of_a_user(prefix, home):
    """Everything that the user reads is under these two, as the checkout may be closed to them."""
    ours = [prefix / "bin/mpicc", *CFLAGS, "-D_GNU_SOURCE", f"-I{SOURCE}", f"-I{SOURCE}/test"]
    for source in "docs/examples/spawn.c", "test/tools/shm_ways.c", "test/project/single_copy.c":
        run(*ours, SOURCE / source, "-lsonde", "-o", home / Path(source).stem, timeout=300)
    for source in "test/mpi/rma/random.c", "test/mpi/io/views.c":
        run(*ours, SOURCE / source, "-lm", "-o", home / Path(source).parent.name, timeout=300)
    for source in "version", "translation":
        theirs = [debian_wrapper("mpicc", "openmpi"), "-w", f"-I{SOURCE}/test"]
        run(*theirs, SOURCE / f"test/dropin/{source}.c", "-o", home / source)

    identity = {}
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def as_user(tool, *arguments):
        settings = {"HOME": home, "TMPDIR": home, "PATH": os.defpath}
        command = [prefix / "bin" / tool, *arguments]
        job = run(*command, cwd=home, env=settings, timeout=300, **identity)
        assert not job.stderr, job.stderr
        return job.stdout

    assert "0" not in as_user("mpirun", "-n", 2, "id", "-u").split()
    probes = [line.split()[:3] for line in as_user("ompi_info", "--probe").splitlines()]
    assert ["transport", "shm", "available"] in probes
    way = "single copy" if ["smsc", "cma", "available"] in probes else "ring"
    assert as_user("mpirun", "-n", 2, "./single_copy") == f"{way}\n"
    assert run(prefix / "bin/mpirun", "-n", 2, home / "single_copy").stdout == f"{way}\n"
    for job in "./shm_ways", "./rma", "./io":
        as_user("mpirun", "-n", 3, job)
    assert as_user("mpirun", "-n", 2, "./spawn") == "the workers sent 6\n"
    assert as_user("sonde-exec", "./spawn") == "the workers sent 6\n"
    assert as_user("mpirun", "-n", 2, "./version").count("Open MPI ABI") == 2
    as_user("mpirun", "-n", 2, "./translation")


@slow
def test_a_user_other_than_root_runs_jobs_from_an_installation():
    os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # TMPDIR may be closed to others too
        stage, home = Path(name) / "stage", Path(name) / "home"
        Path(name).chmod(0o755)
        home.mkdir()
        run("make", "-s", "-C", BUILD, f"DESTDIR={stage}", "install", timeout=300)
        jobs_of_a_user(next(stage.rglob("bin/mpicc")).parents[1], home)
