"""The inline calls for distributed arrays, with profilers and under each compiler."""

import platform
import shutil
from pathlib import Path

from harness import CFLAGS, MPICC, SANITIZED, SOURCE, Skip, program, run

TOOL = SOURCE / "test/tools/darray_tool.c"
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wvla", "-pedantic", "-Werror"]


def need_preloading():
    if SANITIZED:
        raise Skip("a sanitizer's library must be loaded first, and serves one compiler")


def test_a_profiler_sees_each_call_once_under_each_compiler():
    need_preloading()
    caller = "int MPI_Type_create_darray", "static int unused"
    Path("caller.c").write_text(TOOL.read_text().replace(*caller))
    for compiler in filter(shutil.which, ("gcc", "clang")):
        for flags in ["-std=c89", "-O0"], ["-O2"], ["-xc++", "-O2"]:
            wrapper = [MPICC, f"-cc={compiler}", *STRICT, *flags]
            run(*wrapper, "-DPROGRAM", TOOL, "-o", "together")
            run(*wrapper, "-DPROGRAM", "-Wno-unused", "caller.c", "-o", "caller")
            run(*wrapper, "-shared", "-fPIC", TOOL, "-o", "tool.so")
            job = run("./caller", env={"LD_PRELOAD": "./tool.so"})
            assert job.stdout.split() == ["seen", "19", "seen", "15"], (compiler, flags, job)
            # A call in the file that defines the function may not be inlined, and translated.
            words = run("./together").stdout.split()
            assert words[0] == "seen" and words[2:] == ["seen", "15"], (compiler, flags, words)


def test_another_library_gets_only_the_standards_values():
    need_preloading()
    run(MPICC, *CFLAGS, "-DDISGUISE", "-shared", "-fPIC", TOOL, "-o", "tool.so")
    arrays = program(SOURCE / "test/mpi/datatype/darray.c")
    assert not run(arrays, "portable", env={"LD_PRELOAD": "./tool.so"}).stderr


def test_a_program_at_a_fixed_address_is_not_taken_for_a_profiler():
    if platform.machine() != "x86_64":
        raise Skip("other processors' linkers may give each name its own address in such a program")
    Path("twin.c").write_text(
        TOOL.read_text()
        .replace("int MPI_Type_create_darray", "static int unused")
        .replace("    MPI_Type_create_darray(", "    PMPI_Type_create_darray(")
    )
    run(MPICC, *CFLAGS, "-w", "-DPROGRAM", "-fno-pie", "-no-pie", "twin.c", "-o", "twin")
    assert run("./twin").stdout.split() == ["19", "15"]
