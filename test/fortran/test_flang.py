"""The Fortran tests with LLVM's Flang, as a second compiler of the build under test."""

from fortran.common import INTERFACES, MPIFORT, need_fortran
from harness import BUILD, CFLAGS, MPICC, SOURCE, locked, mpirun, run, slow
from prebuilt import install_from_debian

HERE = SOURCE / "test/fortran"
FLANG = "flang-new-19"


def compile_with_flang(*arguments):
    need_fortran()
    install_from_debian("flang-19")
    archive = f"lib/sonde/fortran/{FLANG}/libmpifort_modules.a"
    with locked(BUILD / "test-work/flang"):
        run("make", "-s", "-C", BUILD, archive, f"MORE_FC={FLANG}", timeout=300)
    run(MPIFORT, f"-fc={FLANG}", "-O2", *arguments, timeout=300)


def passes(source, ranks, *flags):
    if source.startswith(("mixed", "distributions")):
        in_c = (HERE / source).with_suffix(".c")
        run(MPICC, *CFLAGS, f"-I{SOURCE}/test", "-c", in_c, "-o", "c.o")
        flags += ("c.o",)
    compile_with_flang(HERE / source, HERE / "check.f90", *flags, "-o", "program")
    assert not mpirun(ranks, "./program").stderr


@slow
def test_sections_with_gaps_act_as_contiguous_buffers():
    passes("sections.f90", 2)


@slow
def test_mpi_f08_translates_its_arguments():
    passes("calls.f90", 2)


@slow
def test_mpif_h_serves_old_programs():
    passes("legacy.f", 2)


@slow
def test_the_modules_and_c_share_objects():
    passes("mixed.f90", 1)
    passes("distributions.f90", 1)


@slow
def test_blocks_of_19_and_open_mpis_extensions():
    for interface in INTERFACES:
        passes("extensions.F90", 1, "-DNATIVE", *interface)
