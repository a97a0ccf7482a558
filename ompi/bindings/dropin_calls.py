"""Writes the drop-in libraries' functions: translate, call the entry point, translate back.

The text is the same for every ABI. ompi/bindings/dropin/translate.h has what it uses.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from entry import entry_symbol
from fortran import handle_of
from kinds import declare, element_type, is_callback
from table import HERE, Function, Parameter, read_chapter, read_chapters

# Kinds of number that an ABI has its own values for, and the family that lists them.
FAMILIES = (
    {"dest": "rank", "source": "rank", "MPI_T_cb_safety": "cb_safety"}
    | {"MPI_T_source_order": "ordering"}
    | {
        kind: kind
        for kind in """rank anytag errorcode keyval thread_level comparison split_type amode whence
        assertion lock_type order distribution darg combiner typeclass topology""".split()
    }
)
TOOL_FAMILIES = ("verbosity", "bind", "scope", "var_class")  # these go by the parameter's name

# The other arrays of ranks hold no special one, and the core translates array_of_errcodes.
TRANSLATED_ARRAYS = re.compile(r"ranks[12]|sources|destinations|array_of_(distribs|dargs)")

# The lengths of the arrays for which the table has none, or one that not every rank knows.
LENGTHS = {
    "sendtypes": "sendbuf == MPI_IN_PLACE ? 0 : sonde_comm_count(comm, SONDE_PEERS)",
    "recvtypes": "sonde_comm_count(comm, SONDE_PEERS)",
    "array_of_info": "sonde_comm_count(comm, SONDE_LOWER_RANKS) == root ? count : 0",
    "array_of_datatypes": "num_elements ? *num_elements : 0",
}
NEIGHBOURS = {
    "sendtypes": "sonde_comm_count(comm, SONDE_DESTINATIONS)",
    "recvtypes": "sonde_comm_count(comm, SONDE_SOURCES)",
}

# Programs call these in tight loops. Mostly this output is 0, and nothing needs translating back.
IN_VAIN = {"Test": "flag", "Testall": "flag", "Testany": "flag", "Testsome": "outcount"}

# The strings that a program makes room for by a constant.
LIMITS = {
    "comm_name": "OBJECT_NAME",
    "type_name": "OBJECT_NAME",
    "win_name": "OBJECT_NAME",
    "port_name": "PORT_NAME",
    "Error_string": "ERROR_STRING",
    "Get_library_version": "LIBRARY_VERSION_STRING",
    "Get_processor_name": "PROCESSOR_NAME",
    "Info_get_nthkey": "INFO_KEY",
}

CONVERSION = re.compile(r"\w+_(from|to)int")  # written by hand, beside _f2c and _c2f
FAST_CHAPTERS = ("p2p", "request", "coll", "rma")


@dataclass
class Argument:
    """The program passes NAME_, from which `before` makes the standard ABI's NAME."""

    formal: str
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    room: str = ""  # an array's, which `after` releases


def scalar(p: Parameter, theirs: str, ours: str, inward: str, outward: str, unset: str) -> Argument:
    """An output is stored only if the call changed it."""
    name = p.name
    if p.direction == "in":
        return Argument(f"{theirs} {name}_", [f"{ours} {name} = {inward.format(f'{name}_')};"])
    first = unset if p.direction == "out" else f"{name}_ ? {inward.format(f'*{name}_')} : {unset}"
    return Argument(
        f"{theirs} *{name}_",
        [
            f"{ours} {name}_was = {first}, {name}_now = {name}_was;",
            f"{ours} *{name} = {name}_ ? &{name}_now : NULL;",
        ],
        [f"if ({name}_ && {name}_now != {name}_was) *{name}_ = {outward.format(f'{name}_now')};"],
    )


def array(p: Parameter, theirs: str, ours: str, sort: str, which: str, length: str) -> Argument:
    name, read = p.name, str(p.direction != "out").lower()
    target = "NULL" if p.direction == "in" else f"{name}_"
    return Argument(
        f"{'const ' * (p.direction == 'in')}{theirs} *{name}_",
        [
            f"dropin_room {name}_room;",
            f"{ours} *{name} = own_{sort}(&{name}_room, {which}, {name}_, {length}, {read});",
        ],
        [f"their_{sort}(&{name}_room, {which}, {target});"],
        f"&{name}_room",
    )


def handle_argument(p: Parameter, kind: str, function: Function) -> Argument:
    ours, which = f"MPI_{kind}", f"OMPI_{kind.upper()}"
    if p.length is not None:
        known = NEIGHBOURS if "eighbor" in function.name else LENGTHS
        return array(p, "their_handle", ours, "handles", which, known.get(p.name, p.length))
    if kind == "File":
        return scalar(p, "void *", ours, "own_file({})", "their_file({})", "NULL")
    return scalar(p, "their_handle", ours, f"own_handle({which}, {{}})", "handle_for({})", "NULL")


def number_argument(p: Parameter, family: str) -> Argument:
    ours = element_type(p.kind, False)
    if p.length:
        return array(p, "int", ours, "numbers", f"dropin_{family}", p.length)
    return scalar(p, "int", ours, f"own_{family}({{}})", f"their_{family}({{}})", f"({ours})UNSET")


def status_argument(p: Parameter, function: Function) -> Argument:
    name = p.name
    formal = f"{'const ' * (p.direction == 'in')}their_status *{name}_"
    if p.length is not None:
        room = f"&{name}_room"
        count = function.parameters[0].name
        before = [
            f"dropin_room {name}_room;",
            f"MPI_Status *{name} = blank_statuses({room}, {name}_, {count});",
        ]
        return Argument(formal, before, [f"store_statuses({room}, {name}_);"], room)
    maker = "blank_status" if p.direction == "out" else "own_status"
    before = [f"MPI_Status {name}_room, *{name} = {maker}(&{name}_room, {name}_);"]
    after = [f"if ({name}) store_status({name}, {name}_);"] * (p.direction != "in")
    return Argument(formal, before, after)


def limited_string(p: Parameter, limit: str, function: Function) -> Argument:
    name = p.name
    length = "resultlen" if function.parameters[-1].name == "resultlen" else "NULL"
    return Argument(
        f"char *{name}_",
        [f"char {name}_room[MPI_MAX_{limit} + 1], *{name} = {name}_ ? {name}_room : NULL;"],
        [f"if (!error) store_text({name}, {name}_, THEIR_MAX_{limit}, {length});"],
    )


def argument(p: Parameter, function: Function) -> Argument:
    name = p.name
    in_tools = function.name.startswith("T_") and name in TOOL_FAMILIES
    family = name if in_tools else FAMILIES.get(p.kind)
    limit = LIMITS.get(name) or LIMITS.get(function.name)
    if kind := handle_of(p):
        return handle_argument(p, kind, function)
    if family and (p.length is None or (p.length and TRANSLATED_ARRAYS.fullmatch(name))):
        return number_argument(p, family)
    if p.kind == "status":
        return status_argument(p, function)
    if p.kind == "string" and p.direction == "out" and limit:
        return limited_string(p, limit, function)
    if p.kind == "displacement":
        return scalar(p, "MPI_Offset", "MPI_Offset", "own_displacement({})", "", "")
    if p.kind == "MPI_T_pvar_handle" and p.direction == "in":
        return scalar(p, p.kind, p.kind, "own_pvar_handle({})", "", "")
    if p.kind in ("buffer", "weight"):
        return Argument(f"const void *{name}_", [f"void *{name} = own_{p.kind}({name}_);"])
    if is_callback(p):
        ctype = element_type(p.kind, function.large)
        cast = f"__attribute__((unused)) {ctype} *{name} = ({ctype} *){name}_;"
        return Argument(f"ompi_callback *{name}_", [cast])
    after = ["if (!error) store_detached(buffer_addr);"] * (name == "buffer_addr")
    return Argument(declare(p, name, function.large), [], after)


def adoption(function: Function) -> Iterator[str]:
    """Has a new object call the program's function in the program's ABI."""
    if any(is_callback(p) for p in function.parameters):
        for p in (p for p in function.parameters if p.direction == "out"):
            if p.kind in ("op", "errhandler"):
                yield f"if (!error) sonde_{p.kind}_set_dialect(*{p.name}, &dropin_dialect);"
            elif p.kind == "keyval":
                yield f"if (!error) sonde_keyval_set_trampolines(*{p.name}, &dropin_trampolines);"


def early_return(function: Function, arguments: list[Argument]) -> Iterator[str]:
    if output := IN_VAIN.get(function.name):
        yield f"if (OPAL_LIKELY(!error && !*{output})) {{"
        yield from (f"    dropin_release({each.room});" for each in arguments if each.room)
        yield "    return MPI_SUCCESS;"
        yield "}"


def definition(function: Function, call: str, fast: bool) -> Iterator[str]:
    arguments = [argument(p, function) for p in function.parameters]
    result = function.flags.get("returns", "int")
    formals = ", ".join(each.formal for each in arguments) or "void"
    yield f"\nDROPIN_{'FAST' if fast else 'SMALL'}({result}, {function.symbol}, ({formals}))\n{{"
    lines = [f"const bool large = {str(function.large).lower()};"] * ("large)" in call)
    # An array's length may depend on any scalar.
    for arrays in (False, True):
        for p, each in zip(function.parameters, arguments, strict=True):
            if arrays == (p.length is not None and p.kind != "buffer"):
                lines += each.before
    if "returns" in function.flags:
        lines.append(f"return {call};")
    else:
        lines += [f"int error = {call};", *adoption(function), *early_return(function, arguments)]
        lines += [line for each in arguments for line in each.after]
        lines.append("return their_errorcode(error);")
    yield from (f"    {line}" for line in lines)
    yield "}"


def plain_call(function: Function) -> str:
    names = ", ".join(p.name for p in function.parameters if p.kind != "varargs")
    return f"{entry_symbol(function)}({names})"


def calls() -> Iterator[str]:
    special = {f.name: f for f in read_chapter(HERE / "dropin.api").functions}
    yield '#include "ompi/bindings/dropin/special.h"'
    for chapter in read_chapters():
        for function in chapter.functions:
            if CONVERSION.fullmatch(function.name):
                continue
            changed = special.pop(function.name, None)
            if changed:
                changed = replace(changed, prefix=function.prefix)
            call = (changed and changed.call) or plain_call(changed or function)
            fast = chapter.name in FAST_CHAPTERS and not function.large
            yield from definition(changed or function, call, fast and function.form == "blocking")
    for function in special.values():
        yield from definition(function, function.call or "", False)
