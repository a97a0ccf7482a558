"""Our wrappers and mpi4py's wheel, with libraries that Debian built for Open MPI and for MPICH."""

from pathlib import Path

from harness import BUILD, MPICC, MPIRUN, SOURCE, Skip, run, slow
from prebuilt import install_from_debian, on_sonde, python_with, stops_with_one_message

MPIS = ("openmpi", "mpich")
EXEC, MPIFORT = BUILD / "bin/sonde-exec", BUILD / "bin/mpifort"
HDF5 = """/* Each rank writes its number to one file with parallel HDF5, and all read it back. */
#include <hdf5.h>

#include "check.h"

int main(void)
{
    int rank, size, numbers[64];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    CHECK(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL) >= 0);
    hid_t file = H5Fcreate("ranks.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t all = H5Screate_simple(1, (hsize_t[]){size}, NULL), one = H5Screate(H5S_SCALAR);
    hid_t set =
        H5Dcreate2(file, "ranks", H5T_NATIVE_INT, all, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    H5Sselect_elements(all, H5S_SELECT_SET, 1, (hsize_t[]){rank});
    CHECK(H5Dwrite(set, H5T_NATIVE_INT, one, all, H5P_DEFAULT, &rank) >= 0);
    CHECK(H5Fflush(file, H5F_SCOPE_GLOBAL) >= 0);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(H5Dread(set, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers) >= 0);
    for (int i = 0; i < size; i++)
        CHECK_EQ(numbers[i], i);
    CHECK(H5Dclose(set) >= 0 && H5Fclose(file) >= 0);
    MPI_Finalize();
    return 0;
}
"""
H5PY = """
with h5py.File("ranks.h5", "w", driver="mpio", comm=MPI.COMM_WORLD) as file:
    file.create_dataset("ranks", (2,), "i")[MPI.COMM_WORLD.rank] = MPI.COMM_WORLD.rank + 1
with h5py.File("ranks.h5") as file:
    print(file["ranks"][:].sum())"""


def works_whole_and_stops_in_parts(wrapper, source, compile_flags, link_flags, mpi, library):
    """Only a command that also links can tell which ABI its sources need."""
    assert not run(wrapper, *compile_flags, source, *link_flags, "-o", "app").stderr
    assert not on_sonde(3, "./app").stderr
    assert not run(EXEC, "./app").stderr and not run("./app").stderr

    run(wrapper, *compile_flags, "-c", source, "-o", "app.o")
    assert f"-abi={mpi}" in run(wrapper, "app.o", *link_flags, "-o", "app").stderr
    for start in [MPIRUN, "-n", 3], [EXEC], []:
        stops_with_one_message([*start, "./app"], "./app", library, f"-abi={mpi}")

    run(wrapper, f"-abi={mpi}", *compile_flags, "-c", source, "-o", "app.o")
    assert not run(wrapper, "app.o", *link_flags, "-o", "app").stderr
    assert not on_sonde(3, "./app").stderr


@slow
def test_mpicc_with_parallel_hdf5():
    install_from_debian(*(f"libhdf5-{mpi}-dev" for mpi in MPIS))
    Path("write.c").write_text(HDF5)
    for mpi in MPIS:
        compile_flags = run("pkg-config", "--cflags", f"hdf5-{mpi}").stdout.split()
        link_flags = run("pkg-config", "--libs", f"hdf5-{mpi}").stdout.split()
        flags = [f"-I{SOURCE}/test", *compile_flags]
        works_whole_and_stops_in_parts(MPICC, "write.c", flags, link_flags, mpi, f"libhdf5_{mpi}")


@slow
def test_mpifort_with_scalapack():
    if not MPIFORT.exists():
        raise Skip("this build has no Fortran bindings")
    install_from_debian(*(f"libscalapack-{mpi}-dev" for mpi in MPIS))
    for mpi in MPIS:
        source, library = SOURCE / "test/apps/blacs_sum.f90", f"scalapack-{mpi}"
        works_whole_and_stops_in_parts(MPIFORT, source, [], [f"-l{library}"], mpi, library)


@slow
def test_mpi4pys_wheel_with_h5py():
    install_from_debian("python3-h5py-mpi")
    python = python_with("mpi4py==4.1.2", system=True)
    for imports in "import h5py\nfrom mpi4py import MPI", "from mpi4py import MPI\nimport h5py":
        script = f"{imports}\nassert MPI.__file__.startswith({str(python.parents[1])!r}){H5PY}"
        assert on_sonde(2, python, "-c", script).stdout == "3\n3\n"
    forced = [MPIRUN, "-n", 2, "-x", "MPI4PY_LIBMPI=libmpi.so.12", python, "-c", script]
    stops_with_one_message(forced, "mpi4py", "h5py", "MPI4PY_LIBMPI=libmpi.so.40")
