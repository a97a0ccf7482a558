"""Rules about the source tree and the libraries that it builds."""

import re
import sys
from pathlib import Path

from harness import BUILD, SOURCE, program, run

sys.path.insert(0, str(SOURCE / "ompi/bindings"))
import table  # noqa: E402

FUNCTIONS = {function.symbol for chapter in table.read_chapters() for function in chapter.functions}
STANDARD = {name for name in FUNCTIONS if name.startswith("MPI_")}

OPAL = "util param progress registry topology rcache oob pmi framework peer"
OMPI = "core datatype op p2p coll comm ft topo rma io dpm mpit diagnose runtime bindings tools"
FOLDERS = [f"opal/{name}" for name in OPAL.split()] + [f"ompi/{name}" for name in OMPI.split()]
HOOKS = "ompi/runtime/hooks.c"


def symbols(binary, which):
    listing = run("nm", "-D", f"--{which}-only", binary).stdout
    return {line.split()[-1].partition("@")[0] for line in listing.splitlines()}


def place_of(path):
    """How many folders of opal and ompi stand before a file's."""
    return FOLDERS.index("/".join(Path(path).parts[:2]))


def test_a_folder_includes_only_those_before_it():
    checked = 0
    for top in ("opal", "ompi"):
        for path in (path.relative_to(SOURCE) for path in (SOURCE / top).rglob("*.[ch]")):
            text = (SOURCE / path).read_text()
            assert top == "ompi" or "<mpi" not in text, f"{path} knows of MPI"
            for header in re.findall(r'^#include "((?:opal|ompi|mca)/.*)"', text, re.M):
                if str(path) != HOOKS:
                    assert place_of(header) <= place_of(path), f"{path} includes {header}"
                checked += 1
    assert checked


def test_a_folder_calls_later_ones_only_through_the_hooks():
    """A generated header could hide such a call from the test of includes."""
    sources = [path for top in ("opal", "ompi") for path in (SOURCE / top).glob("*/*.c")]
    objects = [path.relative_to(SOURCE).with_suffix(".o") for path in sources]
    objects = [path for path in objects if (BUILD / path).exists()]
    listing = run("nm", "--extern-only", "-A", "--format=posix", *objects, cwd=BUILD).stdout
    entries = re.findall(r"(?m)^(\S+)\.o: (\S+) (\w)", listing)
    homes = {name: f"{file}.c" for file, name, kind in entries if kind in "TDBR"}
    assert len(homes) > 500
    for file, name, kind in entries:
        if kind == "U" and homes.get(name, HOOKS) != HOOKS:
            assert place_of(homes[name]) <= place_of(file), f"{file}.c uses {name}"


def test_a_component_includes_only_opal_and_common_code():
    for path in (SOURCE / "mca").rglob("*.[ch]"):
        own = "/".join(path.relative_to(SOURCE).parts[:3]) + "/"
        text = path.read_text()
        assert "<mpi" not in text, f"{path} knows of MPI"
        for header in re.findall(r'^#include "(.*)"', text, re.M):
            assert header.startswith(("opal/", "config.h", "mca/common/", own)), (path, header)


def test_every_function_and_its_twin_is_exported():
    assert len(STANDARD) == 664
    exported = symbols(BUILD / "lib/libmpi_abi.so.1", "defined")
    mixed = {name for name in exported if re.search(r"_(c|f|f08)2(c|f|f08)$|^MPI_F(08)?_", name)}
    assert len(mixed) == 2 * (2 * 11 + 6) + 4  # for C with Fortran, outside the standard ABI
    ours = {name for name in exported - mixed if "MPI" in name}
    assert ours == FUNCTIONS | {f"P{name}" for name in FUNCTIONS}


def test_every_function_is_called_by_a_test():
    called = set()
    patterns = ("mpi/*/*.c", "ft/*.c", "gpu/life.c", "gpu/streams.c")
    for source in (path for pattern in patterns for path in (SOURCE / "test").glob(pattern)):
        if "int main(" in source.read_text():
            called |= {name.removeprefix("P") for name in symbols(program(source), "undefined")}
    assert not FUNCTIONS - called, sorted(FUNCTIONS - called)


def test_the_core_exports_no_mpi_symbol_and_links_no_fabric():
    core = BUILD / "lib/libsonde.so"
    names = {name for name in symbols(core, "defined") if not name.startswith("_")}
    assert all(name.startswith(("sonde_", "opal_")) for name in names), names
    assert not re.search(r"fabric|ucp|verbs|pmix|cuda", run("readelf", "-d", core).stdout)


def test_configure_runs_no_program():
    scripts = [SOURCE / "configure.ac", *(SOURCE / "build-aux/m4").glob("*.m4")]
    assert not any(re.search(r"AC_RUN_IFELSE|AC_TRY_RUN", path.read_text()) for path in scripts)
