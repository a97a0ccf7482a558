"""The three Fortran interfaces."""

import re
from pathlib import Path

from fortran.common import INTERFACES, MPIFORT, need_fortran
from harness import BUILD, CFLAGS, MPICC, SOURCE, mpirun, run

HERE = SOURCE / "test/fortran"


def passes(source, ranks, *flags):
    need_fortran()
    sanitizers = [flag for flag in CFLAGS if "sanitize" in flag]
    strict = ["-O2", "-Wall", "-Werror", "-Wno-unused-dummy-argument", *sanitizers]
    run(MPIFORT, *strict, HERE / source, HERE / "check.f90", *flags, "-o", "program", timeout=300)
    assert not mpirun(ranks, "./program").stderr


def test_sections_with_gaps_act_as_contiguous_buffers():
    passes("sections.f90", 2, "-std=f2018")


def test_mpi_f08_translates_its_arguments():
    passes("calls.f90", 2, "-std=f2018")


def test_mpif_h_serves_old_programs():
    passes("legacy.f", 2)


def test_mpif_h_is_fortran_95():
    need_fortran()
    Path("a.f90").write_text(
        "module a\ninclude 'mpif.h'\ninclude 'mpif-ext.h'\nend module\nuse a\nend\n"
    )
    assert not run(MPIFORT, "-std=f95", "-Wall", "a.f90").stderr


def test_the_modules_and_c_share_objects():
    need_fortran()
    run(MPICC, *CFLAGS, f"-I{SOURCE}/test", "-c", HERE / "mixed.c")
    passes("mixed.f90", 1, "mixed.o")


def test_blocks_of_19_and_open_mpis_extensions():
    for interface in INTERFACES:
        passes("extensions.F90", 1, "-DNATIVE", "-w", *interface)
    assert mpirun(1, "./program").stdout == "0\n"
    assert mpirun(1, "--with-ft", "ulfm", "./program").stdout == "1\n"


def test_a_wrong_call_does_not_compile():
    need_fortran()
    for interface, call, compiles in [
        ("include 'mpif.h'", "MPI_F_sync_reg(1); call MPI_F_sync_reg(1.0)", True),
        ("use mpi", "MPI_Barrier(1.0, e)", False),
        ("use mpi", "MPI_Barrier(MPI_COMM_WORLD, e)", True),
        ("use mpi", "MPI_Barrier(MPI_COMM_WORLD)", False),
        ("use mpi_f08", "MPI_Barrier(MPI_COMM_WORLD)", True),
        ("use mpi_f08", "MPI_Barrier(MPI_INTEGER)", False),
    ]:
        Path("a.f90").write_text(f"{interface}\ninteger e\ncall {call}\nend\n")
        run(MPIFORT, "-fsyntax-only", "a.f90", status=0 if compiles else 1)


def test_every_declared_procedure_is_exported():
    need_fortran()
    listing = run("nm", "-D", "--defined-only", BUILD / "lib/libmpifort_abi.so.1").stdout
    exported = {line.split()[-1] for line in listing.splitlines()}
    for module in "mpi", "mpi_f08":
        text = (BUILD / f"generated/{module}.f90").read_text().rpartition("abstract interface")[2]
        names = re.findall(r"^ +(?:subroutine|function) (\w+)\(", text, re.M)
        wanted = {f"{name.lower()}_" for name in names if "_function" not in name}
        assert len(wanted) > 800 and not wanted - exported, wanted - exported
