"""Programs of other MPIs: their compilers and packages, and proof that one ran on Sonde."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from harness import BUILD, WORK, Skip, locked, missing, mpirun, run

LIBRARIES = BUILD / "lib/sonde/abi"


def need_drop_ins():
    if not (LIBRARIES / "libmpi.so.12").exists():
        raise Skip("this build has no drop-in libraries, as none with a sanitizer does")


def debian_wrapper(tool, mpi):
    """Such as mpicc.openmpi."""
    need_drop_ins()
    return shutil.which(f"{tool}.{mpi}") or missing(f"Debian's {mpi}")


def install_from_debian(*packages):
    """For slow tests, whose packages are too large for every run to install."""
    need_drop_ins()
    if not shutil.which("dpkg-query"):
        missing("Debian's package manager")
    states = run("dpkg-query", "-Wf", "${db:Status-Status}\n", *packages, status=None).stdout
    if states.split() != ["installed"] * len(packages):
        if os.geteuid() != 0:
            missing(" or ".join(packages))
        apt = ["apt-get", "-qqy", "-o", "DPkg::Lock::Timeout=900"]
        run(*apt, "update", timeout=300)
        settings = {"DEBIAN_FRONTEND": "noninteractive"}
        run(*apt, "install", "--no-install-recommends", *packages, env=settings, timeout=1800)


def python_with(*wheels, system=False):
    """The Python of an environment that has these from PyPI, and with `system` Debian's too."""
    home = WORK / "+".join(wheels + ("system",) * system).replace("==", "-")
    base = ["/usr/bin/python3", "-m", "venv", "--system-site-packages"]
    with locked(home):
        if not (home / "ready").exists():
            run(*(base if system else [sys.executable, "-m", "venv"]), home, timeout=300)
            pip = [home / "bin/pip", "install", "--no-compile", "--only-binary", "mpi4py", *wheels]
            settings = {"HOME": os.environ["SONDE_TEST_HOME"]}
            if run(*pip, env=settings, timeout=900, status=None).returncode:
                missing(" or ".join(wheels))
            (home / "ready").touch()
    return home / "bin/python"


def on_sonde(ranks, *command, env=None, **options):
    """Runs a job, and checks by the loader's own log that each rank used Sonde and no other MPI."""
    need_drop_ins()
    with tempfile.TemporaryDirectory() as logs:
        logging = ["-x", "LD_DEBUG=libs", "-x", f"LD_DEBUG_OUTPUT={logs}/log"]
        job = mpirun(ranks, *logging, *command, env=env, **options)
        loads = [
            re.findall(r"calling init: (\S+)", log.read_text(errors="replace"))
            for log in Path(logs).iterdir()
        ]
    assert sum(str(BUILD / "lib/libsonde.so") in paths for paths in loads) >= ranks, loads
    for path in (Path(path) for paths in loads for path in paths):
        assert not re.match(
            r"libmpi(ch|fort|chfort|_mpifh)?\.so\.", path.name
        ) or path.is_relative_to(BUILD), path
    return job


def stops_with_one_message(command, *words):
    """For a job that mixes ABIs. The message must hold each of the words."""
    job = run(*command, status=1)
    assert job.stderr.count("sonde:") == 1 and "mixes MPI ABIs" in job.stderr, job.stderr
    assert not job.stdout and all(word in job.stderr for word in words), job
