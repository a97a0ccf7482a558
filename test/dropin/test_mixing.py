"""A process whose libraries were built for different MPIs gets one ABI, or a message."""

import re
import shutil
import sys
from pathlib import Path

from harness import BUILD, MPICC, MPIRUN, SOURCE, Skip, mpirun, run
from prebuilt import LIBRARIES, debian_wrapper, need_drop_ins, stops_with_one_message

HERE = SOURCE / "test/dropin"
EXEC, MPIFORT = BUILD / "bin/sonde-exec", BUILD / "bin/mpifort"
ABIS = {"openmpi": "Open MPI ABI", "mpich": "MPICH ABI"}
LINK_HERE = ["-L.", "-Wl,-rpath,$ORIGIN"]

# Looks for an MPI as mpi4py's wheel does, in the folder that it is given and then by bare names.
ANY_MPI = """import ctypes, os, sys
for earlier in sys.argv[2:]:
    ctypes.CDLL(earlier)
for name in [os.path.join(folder, "libmpi.so" + version)
             for folder in (sys.argv[1], "") for version in ("", ".12", ".40")]:
    try:
        library = ctypes.CDLL(name)
        break
    except OSError:
        pass
text = ctypes.create_string_buffer(8192)
library.MPI_Get_library_version(text, ctypes.byref(ctypes.c_int()))
print(text.value.decode())"""


def compiler_for(mpi):
    need_drop_ins()
    return MPICC if mpi == "standard" else debian_wrapper("mpicc", mpi)


def library_for(mpi, path=None):
    """Returns its path. It links as -lfor_MPI unless it is given another."""
    path = Path(path or f"libfor_{mpi}.so").resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    run(compiler_for(mpi), "-shared", "-fPIC", HERE / "library.c", "-o", path)
    return path


def need_fortran():
    if not MPIFORT.exists():
        raise Skip("this build has no Fortran bindings")


def any_mpi(folder, *earlier, **settings):
    need_drop_ins()
    return run(EXEC, sys.executable, "-c", ANY_MPI, folder, *earlier, env=settings).stdout


def test_whichever_mpi_is_that_of_the_environments_packages():
    for mpi, abi in ABIS.items():
        packages = Path(mpi, "lib/python3.99/site-packages")
        for each in ABIS:
            library_for(each, packages / f"mpi4py/MPI.{each}.so")
        library_for(mpi, packages / "solver/lib/core.so")
        assert abi in any_mpi(f"{mpi}/lib")


def test_whichever_mpi_is_the_one_in_use_or_else_the_nearest_installed():
    for (mpi, abi), soname in zip(ABIS.items(), ("libmpi.so.40", "libmpi.so.12"), strict=True):
        assert abi in any_mpi("nowhere", library_for(mpi))
        assert abi in any_mpi("", library_for(mpi))
        Path(mpi).mkdir()
        shutil.copy(LIBRARIES / soname, mpi)
        assert abi in any_mpi(mpi)
        assert abi in any_mpi("nowhere", LD_LIBRARY_PATH=f"{BUILD}/lib:{Path(mpi).resolve()}")


def test_whichever_mpi_is_at_last_the_machines():
    debian_wrapper("mpicc", "openmpi")  # which is Debian's default wherever it is installed
    assert "Open MPI ABI" in any_mpi("nowhere")


def test_a_linked_library_of_another_abi_stops_the_job_once_it_calls_mpi():
    run(MPICC, "-c", HERE / "caller.c")
    for mpi in ABIS:
        library = library_for(mpi)
        linked = run(MPICC, "caller.o", *LINK_HERE, f"-lfor_{mpi}", "-o", "app")
        assert library.name in linked.stderr and f"-abi={mpi}" in linked.stderr
        for start in [MPIRUN, "-n", 3], [MPIRUN, "-n", 3, "env"], [EXEC], []:
            stops_with_one_message([*start, "./app"], "./app", library.name, f"-abi={mpi}")
            job = run(*start, "./app", "idle")
            assert set(job.stdout.split()) == {"42"} and not job.stderr


def test_a_library_that_is_opened_later_stops_the_job_for_each_pair_of_abis():
    libraries = {mpi: library_for(mpi) for mpi in ("standard", *ABIS)}
    for ours in libraries:
        run(compiler_for(ours), "-DLOADS", HERE / "caller.c", "-o", "app")
        for theirs, library in libraries.items():
            command = [MPIRUN, "-n", 2, "./app", library]
            if theirs == ours:
                assert run(*command).stdout == "2\n2\n"
            else:
                stops_with_one_message(command, "./app", library.name, "-abi=")


def test_a_fortran_program_stops_at_a_library_of_another_abi():
    need_fortran()
    run(MPIFORT, "-c", HERE / "caller.f90")
    for mpi in ABIS:
        library = library_for(mpi)
        run(MPIFORT, "caller.o", library, "-o", "app")
        stops_with_one_message([MPIRUN, "-n", 2, "./app"], "./app", library.name, f"-abi={mpi}")


def test_libraries_that_are_loaded_apart_may_have_different_abis():
    libraries = [library_for(mpi) for mpi in ("standard", *ABIS)]
    script = """import ctypes, sys
libraries = [ctypes.CDLL(path) for path in sys.argv[1:]]
libraries[0].MPI_Init(None, None)
print(*(library.library_size_of_world() for library in libraries))
libraries[0].MPI_Finalize()"""
    job = mpirun(2, sys.executable, "-c", script, *libraries)
    assert job.stdout == "2 2 2\n" * 2 and not job.stderr


def test_a_real_mpi_that_would_take_our_calls_stops_the_job():
    library = library_for("standard")
    for mpi in ABIS:
        run(compiler_for(mpi), HERE / "caller.c", library, "-o", "app")
        for start in [], [MPIRUN, "--abi", "none", "-n", 3]:
            stops_with_one_message([*start, "./app"], "./app", library.name, f"-abi={mpi}")


def runs_on_sonde_alone(binary):
    assert mpirun(2, binary).stdout == "2\n2\n" and run(binary).stdout == "1\n"
    loaded = re.findall(r"=> (\S+/libmpi\S+)", run("ldd", binary).stdout)
    assert loaded and all(Path(path).is_relative_to(LIBRARIES) for path in loaded), loaded


def test_the_wrappers_take_the_abi_of_a_linked_library():
    for mpi in ABIS:
        library = library_for(mpi)
        theirs = run(compiler_for(mpi), "-show").stdout.split()[1:]  # as pkg-config would add
        for inputs in [library], [*LINK_HERE, "-l", f"for_{mpi}", *theirs]:
            assert not run(MPICC, HERE / "caller.c", *inputs, "-o", "app").stderr
            runs_on_sonde_alone("./app")


def test_mpifort_takes_the_abi_of_a_linked_library():
    need_fortran()
    for mpi in ABIS:
        assert not run(MPIFORT, HERE / "caller.f90", library_for(mpi), "-o", "app").stderr
        runs_on_sonde_alone("./app")


def test_objects_keep_the_abi_that_they_were_compiled_for():
    for mpi in ABIS:
        library = library_for(mpi)
        run(MPICC, "-O2", "-c", HERE / "caller.c", env={"SONDE_ABI": mpi})
        assert not run(MPICC, "caller.o", library, "-o", "app").stderr
        runs_on_sonde_alone("./app")
        assert not run(MPICC, "caller.o", HERE / "library.c", "-o", "app").stderr
        runs_on_sonde_alone("./app")
        other = next(each for each in ABIS if each != mpi)
        assert "caller.o seems built" in run(MPICC, f"-abi={other}", "caller.o", status=1).stderr


def test_an_objects_own_names_say_nothing_of_its_abi():
    need_drop_ins()
    Path("ompi_mpi_hello.c").write_text(
        'int ompi_mpi_greet(void);\nconst char *mpi_fortran_name = "ompi_mpi_comm_world";\n'
        "int ompi_mpi_hello(void) { return ompi_mpi_greet(); }"
    )
    Path("greet.c").write_text("int ompi_mpi_greet(void) { return 0; }")
    run(MPICC, "-g", "-c", "ompi_mpi_hello.c", "greet.c", HERE / "version.c")
    run("ar", "rc", "libhello.a", "ompi_mpi_hello.o", "greet.o")
    for inputs in ["ompi_mpi_hello.o", "greet.o"], ["libhello.a"]:
        assert not run(MPICC, "version.o", *inputs, "-o", "app").stderr
        assert "standard ABI" in run("./app").stdout


def test_the_symbols_that_an_archive_needs_give_its_abi():
    Path("odd.txt").write_text("a")  # so that the next member is not aligned
    for flags in [], ["-flto"]:
        run(compiler_for("openmpi"), *flags, "-c", HERE / "caller.c")
        run("ar", "rc", "libcaller.a", "odd.txt", "caller.o")
        assert not run(MPICC, HERE / "library.c", "libcaller.a", "-o", "app").stderr
        runs_on_sonde_alone("./app")
    run(compiler_for("openmpi"), "-c", HERE / "caller.c")
    whole = Path("caller.o").read_bytes()
    for length in 0, 20, len(whole) // 2, len(whole) - 70:
        Path("cut.o").write_bytes(whole[:length])
        run(MPICC, "-show", "cut.o")


def test_an_object_of_the_real_mpich_links_quietly_and_its_handles_name_the_option():
    run(compiler_for("mpich"), "-c", HERE / "caller.c")
    assert not run(MPICC, "-abi=mpich", "caller.o", HERE / "library.c", "-o", "app").stderr
    runs_on_sonde_alone("./app")
    assert not run(MPICC, "caller.o", HERE / "library.c", "-o", "app").stderr
    job = run("./app", status=None)
    assert job.returncode and "-abi=mpich" in job.stderr, job


def test_ordinary_errors_are_returned_beside_another_abi():
    run(compiler_for("standard"), HERE / "bad_handles.c", f"-I{SOURCE}/test", "-o", "app")
    assert not run("./app", LIBRARIES / "libmpi.so.40", "freed").stderr
    assert not run("./app", library_for("openmpi"), "null").stderr


def test_each_abis_header_announces_the_extensions():
    need_drop_ins()
    announced = []
    for abi in "standard", *ABIS:
        macros = run(MPICC, f"-abi={abi}", "-E", "-dM", "-xc", "-", stdin="#include <mpi-ext.h>")
        announced.append(set(re.findall(r"OMPI_HAVE_\w+ 1", macros.stdout)))
    assert "OMPI_HAVE_MPI_EXT_CUDA 1" in announced[0] and announced == [announced[0]] * 3


def test_cxx_symbols_are_those_of_the_real_headers():
    Path("a.cc").write_text(
        "#include <mpi.h>\nvoid f(MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_File, MPI_Group,"
        "MPI_Info, MPI_Message, MPI_Op, MPI_Request, MPI_Win, MPI_Status, MPI_Aint, MPI_Offset,"
        "MPI_Count, MPI_Fint) {}"
    )
    for mpi in ABIS:
        names = []
        for compiler in [debian_wrapper("mpicxx", mpi)], [BUILD / "bin/mpicxx", f"-abi={mpi}"]:
            run(*compiler, "-c", "a.cc")
            names.append(re.search(r"_Z1f\w+", run("nm", "a.o").stdout)[0])
        assert names[0] == names[1], names


def test_another_mpis_folder_on_the_link_line_does_not_replace_ours():
    for mpi in ABIS:
        theirs = run(compiler_for(mpi), "-show").stdout.split()[1:]
        run(MPICC, HERE / "version.c", *theirs, "-o", "app")
        assert "standard ABI" in run("./app").stdout


def test_the_abi_is_named_by_an_option_or_a_variable():
    need_drop_ins()
    settings = {"SONDE_ABI": "mpich"}
    assert "abi/mpich" in run(MPICC, "--showme:compile", env=settings).stdout
    assert "abi/openmpi" in run(MPICC, "--showme:compile", "--abi=openmpi", env=settings).stdout
    assert "sonde/abi" not in run(BUILD / "bin/mpicc_abi", "--showme:compile", env=settings).stdout
    assert "standard, openmpi or mpich" in run(MPICC, "-abi=lam", "a.c", status=1).stderr
