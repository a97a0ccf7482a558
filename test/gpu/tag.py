"""Writes a profiling library that hands MPI each buffer at its address on the stand-in's device.

Preloaded, it turns any MPI test into one with device buffers: the test still sees its own memory,
and the library faults if it touches any."""

import sys

from harness import SOURCE

sys.path.insert(0, str(SOURCE / "ompi/bindings"))
import kinds  # noqa: E402
import table  # noqa: E402

sys.path.pop(0)  # its modules would hide folders of tests

HEAD = """
#include <mpi-ext.h>
#include "gpu/stand_in.h"
int cuInit(unsigned) __attribute__((weak)), hipGetDeviceCount(int *) __attribute__((weak));
__attribute__((constructor)) static void start(void)
{ cuInit ? cuInit(0) : hipGetDeviceCount(&(int){0}); }
static void *on_device(const void *at)
{ return (void *)((uintptr_t)at | (at > MPI_IN_PLACE ? STAND_IN_TAG : 0)); }
"""


def moves_data(function):
    names = [p.name for p in function.core if p.kind == "buffer"]
    return names and not function.name.startswith(("T_", "Free_mem", "Info_"))


def source():
    lines = [HEAD]
    for chapter in table.read_chapters():
        for function in filter(moves_data, chapter.functions if chapter.name != "buffer" else []):
            words = [
                f"on_device({p.name})" if p.kind == "buffer" else p.name
                for p in function.parameters
            ]
            lines.append(kinds.signature(function, function.symbol))
            lines.append(f"{{ return P{function.symbol}({', '.join(words)}); }}")
    return "\n".join(lines)
