"""mpi4py, built from its source archive with our mpicc or as a wheel, and its own test suite."""

import os
import re
import shutil
import sys

from harness import BUILD, MPICC, MPIRUN, SANITIZED, WORK, Skip, locked, missing, run, slow
from harness import SOURCE as PROJECT
from prebuilt import need_drop_ins, python_with

VERSION = "4.1.2"
HOME = WORK / "mpi4py"
PYTHON = HOME / "venv/bin/python"
SOURCE = HOME / f"mpi4py-{VERSION}"
MOST_SKIPS = 75  # at 2 ranks; as many as on MPICH 5
MOST_SKIPS_ON_OPEN_MPI = 90  # as many as on Open MPI 5


def build():
    shutil.rmtree(HOME, ignore_errors=True)
    run(sys.executable, "-m", "venv", HOME / "venv", timeout=120)
    settings = {"HOME": os.environ["SONDE_TEST_HOME"], "MPICC": MPICC, "CFLAGS": "-O0 -g0"}

    def pip(*arguments, **options):
        return run(PYTHON, "-m", "pip", *arguments, env=settings, timeout=900, **options)

    if pip("install", "numpy", "cython", "setuptools", "wheel", status=None).returncode:
        missing("mpi4py's build tools")
    from_source = ["--no-build-isolation", "--no-deps", "--no-cache-dir"]
    pip("download", *from_source, "--no-binary", "mpi4py", "-d", HOME, f"mpi4py=={VERSION}")
    run("tar", "-xf", f"{SOURCE}.tar.gz", "-C", HOME)
    pip("install", *from_source, SOURCE)


def prepare():
    if SANITIZED:
        raise Skip("Python cannot load a sanitized library")
    with locked(HOME):
        built_for, header = HOME / "mpi.h", (BUILD / "include/mpi.h").read_text()
        if not built_for.exists() or built_for.read_text() != header:
            build()
            built_for.write_text(header)


def suite(ranks, python=PYTHON, **settings):
    """Runs the whole suite, and returns the most tests that any rank skipped."""
    prepare()
    launcher = [MPIRUN, "-n", ranks] if ranks else []
    command = [python, SOURCE / "test/main.py", "--no-builddir"]
    report = run(*launcher, *command, env=settings, timeout=1500).stderr
    counts = [int(count) for count in re.findall(r"^Ran (\d+) tests", report, re.M)]
    assert len(counts) == max(ranks, 1) and min(counts) > 2000, report
    return max(int(count) for count in re.findall(r"skipped=(\d+)", report))


def test_suite_on_2_ranks():
    assert suite(2) <= MOST_SKIPS


@slow
def test_suite_as_a_singleton():
    suite(0)


@slow
def test_suite_on_3_ranks():
    suite(3)


@slow
def test_suite_on_4_ranks():
    suite(4)


@slow
def test_suite_on_5_ranks():
    suite(5)


@slow
def test_suite_over_tcp():
    suite(2, SONDE_MCA_transport="tcp")


def wheel_suite(library, abi):
    need_drop_ins()
    python = python_with(f"mpi4py=={VERSION}", "numpy")
    settings = {"MPI4PY_LIBMPI": library}
    job = run(MPIRUN, "-n", 1, python, "-m", "mpi4py", "--mpi-lib-version", env=settings)
    assert job.stdout.startswith("Sonde") and abi in job.stdout, job.stdout
    return suite(2, python, **settings)


@slow
def test_wheel_for_mpich():
    assert wheel_suite("libmpi.so.12", "MPICH ABI") <= MOST_SKIPS


@slow
def test_wheel_for_open_mpi():
    assert wheel_suite("libmpi.so.40", "Open MPI ABI") <= MOST_SKIPS_ON_OPEN_MPI


def test_futures_spawn_workers_or_use_the_job():
    prepare()
    with open("squares.py", "w") as script:
        script.write(
            "from mpi4py.futures import MPIPoolExecutor\n"
            "if __name__ == '__main__':\n"
            "    with MPIPoolExecutor(2) as pool:\n"
            "        print(sum(pool.map(pow, range(100), [2] * 100)))\n"
        )
    assert run(PYTHON, "squares.py").stdout == "328350\n"
    assert run(MPIRUN, "-n", 3, PYTHON, "-m", "mpi4py.futures", "squares.py").stdout == "328350\n"


def test_asyncio_awaits_requests():
    prepare()
    settings = {"PYTHONPATH": PROJECT / "packaging/python"}
    job = run(MPIRUN, "-n", 2, PYTHON, "-B", PROJECT / "test/apps/awaits.py", 100, env=settings)
    assert not job.stderr, job.stderr
