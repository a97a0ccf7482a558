"""Our mpi.h and libmpi_abi against MPICH 5's, which implement the same standard ABI."""

import re
from pathlib import Path

from harness import BUILD, MPICC, SANITIZED, SOURCE, Skip, run, slow
from peers import prefix_of

# Programs that need nothing beyond the standard, nor any part of it that MPICH lacks.
PORTABLE = ["apps/tour", "mpi/coll/neighbor", "mpi/mpit/profiling", "mpi/p2p/random"]
DEMANDING = [
    "mpi/attr/attributes",
    "mpi/comm/sessions_and_threads",
    "mpi/datatype/random",
    "mpi/io/representations",
    "mpi/p2p/modes",
    "mpi/rma/random",
    "mpi/topo/topo",
]
# As of MPICH 5.0.2. The standard has them.
MISSING_FROM_MPICH = {f"{p}MPI_P{way}_init_c" for p in ("", "P") for way in ("send", "recv")}
# Open MPI's names for fault tolerance.
EXTENSIONS = {"MPI_FT", "MPI_ERR_PROC_FAILED", "MPI_ERR_PROC_FAILED_PENDING", "MPI_ERR_REVOKED"}
# mpi.h has a value of its own for this, and translates it at the call.
TRANSLATED = {"MPI_DISTRIBUTE_DFLT_DARG"}
# The standard leaves these out of the ABI.
FORTRAN_BRIDGE = r"_(c|f|f08)2(c|f|f08)$|^MPI_(Fint|F08_status)$"
MPICH_SETTINGS = {
    "MPICH_CC": "gcc",
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "UCX_MEM_EVENTS": "no",
}


def mpich():
    if SANITIZED:
        raise Skip("a program from another compiler wrapper cannot load a sanitized library")
    return prefix_of("mpich")


def compile_with(wrapper, source, *flags):
    options = ["-D_GNU_SOURCE", f"-I{SOURCE}/test", "-o", "program", *flags, "-pthread", "-lm"]
    run(wrapper, source, *options, env=MPICH_SETTINGS, timeout=300)
    return "./program"


def declared_by(wrapper):
    """The standard's constants, types and functions in a wrapper's mpi.h."""
    Path("header.c").write_text("#include <mpi.h>\n")
    text = run(wrapper, "-E", "-dD", "-P", "header.c", env=MPICH_SETTINGS).stdout
    constants = re.findall(r"^#define (MPI_[A-Z\d_]+) +\S|\b(MPI_[A-Z\d_]+) *= ", text, re.M)
    code = re.sub(r"^#.*", "", text, flags=re.M)
    functions = re.findall(r"^\w+ +(P?MPI_\w+) *\(", code, re.M)
    typedefs = " ".join(re.findall(r"^typedef [^;]*;|^} \w+;", code, re.M))
    found = {
        "constants": {"".join(pair) for pair in constants} - {"MPI_ABI"},
        "types": re.findall(r"\b(MPI_[A-Z]\w*[a-z]\w*)\)?\s*[(;]", typedefs),
        "functions": functions,
    }
    return {
        kind: {name for name in names if not re.search(FORTRAN_BRIDGE, name)}
        for kind, names in found.items()
    }


def describe(wrapper, names):
    """What the compiler makes of each name: its type, mangled as in C++, and its value or size."""
    lines = [f"VALUE({name});" for name in sorted(names["constants"])]
    lines += [f"TYPE({name});" for name in sorted(names["types"])]
    lines += [f"SHOW({name}, decltype({name}), 0);" for name in sorted(names["functions"])]
    lines += [
        f"SHOW({field}, int, offsetof(MPI_Status, {field}));"
        for field in ("MPI_SOURCE", "MPI_TAG", "MPI_ERROR", "MPI_internal")
    ]
    Path("describe.cc").write_text(
        "#include <cstddef>\n#include <cstdio>\n#include <typeinfo>\n#include <mpi.h>\n"
        "#define SHOW(id, type, number) "
        'printf("%s %s %lld\\n", #id, typeid(type).name(), (long long)(number))\n'
        '#define VALUE(id) printf("%s %s %lld\\n", #id, typeid(+id).name(), (long long)(id))\n'
        "#define TYPE(id) SHOW(id, id, sizeof(id))\n"
        "int main() {\n" + "\n".join(lines) + "\n}\n"
    )
    report = run(compile_with(wrapper, "describe.cc", "-w", "-lstdc++")).stdout
    # The headers differ in the tags of the tool interface's opaque structs, which no C call sees.
    tag = (
        r"\d+MPI_(?:ABI_)?T_(enum|.var_handle|pvar_session|event_registration|event_instance)(_t)?"
    )
    return set(re.sub(tag, r"\1", report).splitlines())


@slow
def test_the_headers_agree_on_every_constant_type_and_prototype():
    wrapper = mpich() / "bin/mpicc_abi"
    ours, theirs = declared_by(MPICC), declared_by(wrapper)
    assert len(ours["functions"]) == 2 * 664 and len(ours["constants"]) > 300
    unshared = {name for kind in ours for name in ours[kind] ^ theirs[kind]}
    assert unshared <= MISSING_FROM_MPICH | EXTENSIONS, sorted(unshared)
    shared = {kind: names & theirs[kind] for kind, names in ours.items()}
    differences = describe(MPICC, shared) ^ describe(wrapper, shared)
    assert {line.split()[0] for line in differences} == TRANSLATED, "\n".join(sorted(differences))


def check_runs(name, wrapper, prefix, settings, *arguments):
    """Builds a test with one MPI's wrapper, and runs it with the other's library and launcher."""
    binary = compile_with(wrapper, SOURCE / f"test/{name}.c")
    settings = settings | {"LD_LIBRARY_PATH": prefix / "lib"}
    assert f"{prefix}/lib/libmpi_abi.so.1" in run("ldd", binary, env=settings).stdout
    run(prefix / "bin/mpiexec", "-n", 3, binary, *arguments, env=settings, timeout=300)


@slow
def test_programs_built_with_mpich_run_on_our_library():
    for name in PORTABLE + DEMANDING:
        check_runs(name, mpich() / "bin/mpicc_abi", BUILD, {})


@slow
def test_our_programs_run_on_mpich():
    for name in PORTABLE:
        check_runs(name, MPICC, mpich(), MPICH_SETTINGS)
    check_runs("mpi/datatype/darray", MPICC, mpich(), MPICH_SETTINGS, "portable")
