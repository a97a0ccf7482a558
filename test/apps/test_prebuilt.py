"""Packaged applications, unchanged, give on Sonde what they give on their own MPI."""

import math
import os
import re
import shutil
from pathlib import Path

from apps import cases
from harness import SOURCE, run, slow
from peers import prefix_of
from prebuilt import install_from_debian, need_drop_ins, on_sonde, python_with

ONE_THREAD = {"OMP_NUM_THREADS": 1, "OPENBLAS_NUM_THREADS": 1}
NUMBER = r"-?\d+\.\d+(?:e[-+]\d+)?"


def agrees_with_open_mpi(command, results, tolerance):
    """`results` takes a job's output, and returns the text that holds its numbers."""
    ours = results(on_sonde(2, *command, env=ONE_THREAD, timeout=900).stdout)
    theirs = results(
        run(
            "mpirun.openmpi",
            *cases.OPEN_MPI_OPTIONS,
            "--mca",
            "mpi_yield_when_idle",
            1,
            "-n",
            2,
            *command,
            env=ONE_THREAD,
            timeout=900,
        ).stdout
    )
    pairs = list(zip(re.findall(NUMBER, ours), re.findall(NUMBER, theirs), strict=True))
    assert pairs and all(math.isclose(float(a), float(b), rel_tol=tolerance) for a, b in pairs), (
        pairs
    )


@slow
def test_gromacs():
    install_from_debian("gromacs", "openmpi-bin")

    def energies(_):
        log = Path("md.log").read_text()
        assert "Using 2 MPI processes" in log
        return re.findall(r"Energies \(kJ/mol\)\n.*\n(.*)", log)[-1]

    agrees_with_open_mpi(cases.gromacs(2.5, 20), energies, 1e-5)


@slow
def test_lammps():
    install_from_debian("lammps", "openmpi-bin")
    last_step = r"(.*)\nLoop time of \S+ on 2 procs"
    agrees_with_open_mpi(cases.lammps(6, 100), lambda out: re.search(last_step, out)[1], 1e-7)


@slow
def test_quantum_espresso():
    install_from_debian("quantum-espresso", "quantum-espresso-data", "openmpi-bin")
    energy = r"running on +2 processors.*\n! +total energy(.*?)Ry"
    agrees_with_open_mpi(cases.espresso(), lambda out: re.search(energy, out, re.S)[1], 1e-8)


@slow
def test_hpcc():
    install_from_debian("hpcc")
    on_sonde(2, *cases.hpcc(300, 1, 2), env=ONE_THREAD, timeout=900)
    report = Path("hpccoutf.txt").read_text()
    summary = dict(re.findall(r"^(\w+)=(.*)", report, re.M))
    assert summary["Success"] == "1" and summary["CommWorldProcs"] == "2", report
    assert summary["MPIRandomAccess_Errors"] == "0" and float(summary["MPIFFT_maxErr"]) < 1e-12
    assert "PASSED" in report and "FAILED" not in report, report


def scalapack(flavour):
    """The testers are in Fortran, and the library under them calls C."""
    install_from_debian("scalapack-mpi-test")
    folder = next(Path("/usr/lib").glob(f"*/scalapack/{flavour}-tests"))
    for tester, data in ("xdlu", "LU.dat"), ("xzllt", "LLT.dat"), ("xsinv", "INV.dat"):
        shutil.copy(folder / data, data)
        report = on_sonde(4, folder / tester, env=ONE_THREAD, timeout=900).stdout
        passed = re.search(r"(\d+) tests completed and passed", report)
        assert int(passed[1]) > 0 and re.search(r" 0 tests completed and failed", report), report


@slow
def test_scalapack_for_open_mpi():
    scalapack("openmpi")


@slow
def test_scalapack_for_mpich():
    scalapack("mpich")


H5PY = """import h5py, numpy
from mpi4py import MPI
world = MPI.COMM_WORLD
with h5py.File("grid.h5", "w", driver="mpio", comm=world) as file:
    grid = file.create_dataset("grid", (100, world.size), "i8", chunks=(10, 2), compression="gzip")
    with grid.collective:
        grid[:, world.rank] = numpy.arange(100) * world.size + world.rank
    file.create_dataset("ranks", (world.size,), "i4")[world.rank] = world.rank
with h5py.File("grid.h5", "r", driver="mpio", comm=world) as file:
    print((file["grid"][:].ravel() == numpy.arange(100 * world.size)).all(), *file["ranks"][:])"""


def h5py(flavour):
    need_drop_ins()
    python = prefix_of(f"h5py-{flavour}") / "bin/python"
    assert on_sonde(3, python, "-c", H5PY, env=ONE_THREAD, timeout=600).stdout == "True 0 1 2\n" * 3


@slow
def test_h5py_for_open_mpi():
    h5py("openmpi")


@slow
def test_h5py_for_mpich():
    h5py("mpich")


@slow
def test_pyfr():
    """The wave's exact form is known, and its mass is conserved."""
    need_drop_ins()
    pyfr = python_with("pyfr==3.1").with_name("pyfr")
    settings = ONE_THREAD | {"PYFR_XSMM_LIBRARY_PATH": prefix_of("libxsmm") / "lib/libxsmm.so"}
    settings["PYFR_METIS_LIBRARY_PATH"] = prefix_of("metis") / "lib/libmetis.so"
    cases.pyfr(8)
    on_sonde(1, pyfr, "import", "wave.msh", "wave.pyfrm", timeout=600)
    on_sonde(
        1,
        pyfr,
        "partition",
        "add",
        "wave.pyfrm",
        2,
        env=settings,
        timeout=600,
    )
    # conda-forge's libxsmm needs a newer C library than Debian 12 has.
    glibc = next(prefix_of("glibc").glob("*/sysroot/lib64"))
    python = [next(glibc.glob("ld-linux*")), "--library-path", glibc, pyfr.with_name("python")]
    on_sonde(
        2, *python, pyfr, "run", "-b", "openmp", "wave.pyfrm", "wave.ini", env=settings, timeout=900
    )
    time, mass, error = map(float, Path("wave.csv").read_text().split()[-1].split(","))
    assert math.isclose(time, 0.25) and math.isclose(mass, 2) and error < 1e-6, (time, mass, error)


def fenicsx(python, **settings):
    """Its rounds of messages get mixed only now and then, so each job runs ten times."""
    script = SOURCE / "test/apps/poisson.py"
    cells = [8 * 6 * (3 + index % 4) ** 3 for index in range(20)]
    errors = []
    for ranks in [1] + 10 * [3, 4, 7]:
        job = on_sonde(ranks, python, script, env=ONE_THREAD | settings, timeout=600)
        *counts, coarse, fine = map(float, job.stdout.splitlines()[-1].split())
        assert counts == cells, job.stdout
        # The solution's own norm is 6e-3, and linear elements converge with the second order.
        assert coarse < 1e-3 and 3.5 < coarse / fine < 4.5, job.stdout
        errors.append(fine)
    assert math.isclose(min(errors), max(errors), rel_tol=1e-8), errors


@slow
def test_fenicsx_from_debian():
    install_from_debian("python3-dolfinx")
    fenicsx("/usr/bin/python3")


@slow
def test_fenicsx_from_conda_forge():
    need_drop_ins()
    programs = prefix_of("fenicsx") / "bin"  # with the compiler for its forms
    fenicsx(programs / "python", PATH=f"{programs}:{os.environ['PATH']}")
