"""Writes the drop-in Fortran libraries: the glue, under the names that each MPI's modules use."""

import re
from collections.abc import Iterator

import fortran
import fortran_glue
from fortran import buffers, is_large, manglings, small_name
from fortran_modules import externals, sizeof_exports
from kinds import HANDLES, signature
from table import HERE, Function, read_chapters, read_constants

CALLBACK_MODULE = "mpi_f08_callbacks"
KINDS = [kind for kind in HANDLES if kind != "type"]
NUMBER_BYTES = {"logical": 4} | {
    f"{family}{bits}": bits // 8 * (2 if family == "complex" else 1)
    for family, widths in (
        ("int", (8, 16, 32, 64)),
        ("real", (32, 64, 128)),
        ("complex", (32, 64, 128)),
    )
    for bits in widths
}
# In MPICH's module mpi_sizeofs: before version 4.1, and since.
MPICH_SIZES = {"ch": 1, "l": 4, "i": 4, "r": 4, "d": 8, "cx": 8}
MPICH_SIZES |= {"ch1": 1, "l4": 4, "r4": 4, "r8": 8, "cx8": 8, "cx16": 16}
MPICH_SIZES |= {f"i{size}": size for size in (1, 2, 4, 8)}


def interface() -> Iterator[str]:
    """The C interface of a drop-in library, for ompi/bindings/dropin/fortran.h."""
    yield "#pragma once\n#pragma GCC visibility push(default)"
    template = (HERE.parents[1] / "include/mpi.h.in").read_text(encoding="utf-8")
    yield from re.findall(r"^typedef (?:\w+ )?MPI_(?!T_)\w+_function[^;]*;", template, re.M)
    for constant in read_constants():
        value = f"THEIR_{constant.name.removeprefix('MPI_')}"
        yield f"#define {constant.name} (({constant.ctype}){value})"
    for function in (f for chapter in read_chapters() for f in chapter.functions):
        if not function.name.startswith(("T_", "Notifier_")):
            yield from (f"{signature(function, twin + function.symbol)};" for twin in ("", "P"))
    for kind, (handle, *_) in HANDLES.items():
        yield f"{handle} PMPI_{kind.capitalize()}_f2c(int integer);"
        yield f"int PMPI_{kind.capitalize()}_c2f({handle} handle);"
    yield "#pragma GCC visibility pop"


def openmpi_externals(function: Function, twin: str, f08: bool) -> list[str]:
    return [f"{twin}{function.symbol}_f08"] if f08 else externals(function, twin, False)


def mpich_externals(function: Function, twin: str, f08: bool) -> list[str]:
    if not f08:
        return externals(function, twin, False)
    name, suffix = small_name(function), "f08" + "ts" * bool(buffers(function))
    names = [f"{name}_{suffix}"]
    if is_large(function):  # MPICH 4.0's spelling, then the standard's
        names = [f"{name}_{suffix}_large", f"{name}_c_{suffix}"]
    prefix = f"P{function.prefix}R" if twin else function.prefix
    return [f"{prefix}_{name}" for name in names]


def openmpi_exports() -> Iterator[tuple[str, str]]:
    """Pairs of a function, mostly of ompi/bindings/dropin/modules.h, and a symbol for it."""
    for module in ("mpi_f08_types", "mpi_types"):  # in versions 4 and 5
        for body, word in (("equal", "eq"), ("unequal", "ne")):
            yield from ((body, f"__{module}_MOD_ompi_{kind}_op_{word}") for kind in KINDS)
    for name, size in (NUMBER_BYTES | {"character": 1}).items():
        for shape in ("scalar", *(f"r{rank}" for rank in range(1, 16))):
            yield from ((f"size_of_{size}", s) for s in manglings(f"mpi_sizeof_{name}_{shape}"))


def mpich_exports() -> Iterator[tuple[str, str]]:
    for body, word in (("equal", "eq"), ("unequal", "neq")):
        for kind in KINDS:
            yield body, f"__mpi_constants_MOD_{kind}{word}"
            for form in (word, f"f08_{word}_f", f"f_{word}_f08"):
                yield body, f"__mpi_f08_types_MOD_mpi_{kind}_{form}"
    for name, size in MPICH_SIZES.items():
        yield from (
            (f"size_of_{size}", f"__mpi_sizeofs_MOD_mpi_sizeof_{name}{v}") for v in ("", "v")
        )
    for name, size in (NUMBER_BYTES | {"character": 1}).items():
        yield f"size_of_{size}", f"__mpi_f08_types_MOD_mpi_sizeof_{'x' * name[-1].isdigit()}{name}"


def our_module_exports() -> Iterator[str]:
    """What the modules of dropin_headers.py contain."""
    yield from sizeof_exports()
    for body, word in (("equal", "same"), ("unequal", "other")):
        for kind in KINDS:
            yield f"FORTRAN_EXPORT({body}, __sonde_mpi_types_MOD_{word}_mpi_{kind});"


def library(abi: str, handles: dict[str, int]) -> Iterator[str]:
    """`handles` has the Fortran integers of the predefined ones."""
    if abi == "mpich":
        yield from fortran_glue.glue(fortran.procedures(), mpich_externals, True, CALLBACK_MODULE)
        exports, homes = mpich_exports(), ["__mpi_f08_compile_constants_MOD_"]
    else:
        procedures = [f for f in fortran.procedures() if not is_large(f)]
        yield from fortran_glue.glue(procedures, openmpi_externals, False, CALLBACK_MODULE)
        exports, homes = openmpi_exports(), ["__mpi_f08_types_MOD_", "ompi_f08_"]
    yield '\n#include "ompi/bindings/dropin/modules.h"'
    yield from (f"FORTRAN_EXPORT({body}, {s});" for body, s in exports)
    yield from our_module_exports()
    for name, value in handles.items():
        yield from (f"OPAL_API const int {home}{name.lower()} = (int){value};" for home in homes)
