"""Writes libsonde's entry points: lock, look up, check, call, hand back, raise."""

from collections.abc import Iterator
from itertools import pairwise

import observe
from kinds import (
    HANDLES,
    LARGE_CALLBACKS,
    POINTERS,
    WIDENING,
    declare,
    declare_inside,
    is_callback,
    signature,
)
from table import Chapter, Function, Parameter

SCOPES = ("comm", "win", "file", "session")  # the kinds that have an error handler
EPILOGUE = ("ompi_events_flush();", "opal_progress_hand_over();", "opal_unlock();")

# kind: (the condition that a bad value meets, the error)
VALUE_CHECKS = {
    "count": ("{0} < 0", 'ompi_bad_count("{0}", {0})'),
    "length": ("{0} < 0", 'ompi_bad_length("{0}", {0})'),
    "tag": ("{0} < 0", 'ompi_negative(MPI_ERR_TAG, "{0}", {0})'),
    "anytag": ("{0} < 0 && {0} != MPI_ANY_TAG", 'ompi_negative(MPI_ERR_TAG, "{0}", {0})'),
    "dest": ("!ompi_is_dest(comm, {0})", 'ompi_bad_rank("{0}", {0}, comm->peer_count)'),
    "source": ("!ompi_is_source(comm, {0})", 'ompi_bad_rank("{0}", {0}, comm->peer_count)'),
}

# The objects of MPI_T whose handles are looked up. kind: (the object's type, the error)
TOOL_HANDLES = {
    "MPI_T_enum": ("ompi_t_enumeration", "MPI_T_ERR_INVALID_HANDLE"),
    "MPI_T_cvar_handle": ("ompi_t_cvar", "MPI_T_ERR_INVALID_HANDLE"),
    "MPI_T_pvar_session": ("ompi_t_pvar_session", "MPI_T_ERR_INVALID_SESSION"),
    "MPI_T_event_registration": ("ompi_t_registration", "MPI_T_ERR_INVALID_HANDLE"),
}


def is_tool_object(p: Parameter) -> bool:
    return p.kind in TOOL_HANDLES and p.direction != "out"


def is_converted(p: Parameter) -> bool:
    """Whether a local variable stands in for the argument, which is then called NAME_."""
    if p.kind in WIDENING:
        return p.direction != "in" or p.length is not None
    return p.kind in HANDLES or is_tool_object(p)


def is_handed_back(p: Parameter) -> bool:
    return is_converted(p) and p.direction != "in" and not is_tool_object(p)


def outer(p: Parameter) -> str:
    return p.name + "_" * is_converted(p)


def local(p: Parameter) -> str:
    given = {"in": outer(p), "inout": f"{outer(p)} ? *{outer(p)} : 0"}.get(p.direction)
    if p.kind in HANDLES:
        _, struct, kind, _ = HANDLES[p.kind]
        lookup = "ompi_lookup_loose" if p.loose else "ompi_lookup"
        return f"{struct} *{p.name} = {f'{lookup}({given}, {kind})' if given else 'NULL'};"
    if is_tool_object(p):
        struct = TOOL_HANDLES[p.kind][0]
        return f"{struct} *{p.name} = ompi_t_lookup({given}, {struct.upper()});"
    if p.length is not None:
        return f"ompi_numbers {p.name} = {{{given}, sizeof *{given} == sizeof(int64_t)}};"
    return f"int64_t {p.name} = {given or 0};"


def stand_ins(function: Function) -> Iterator[str]:
    """No items need no type, and programs pass MPI_DATATYPE_NULL for them."""
    for count, p in pairwise(function.core):
        if (count.kind, p.kind) == ("count", "datatype"):
            unset = f"OPAL_UNLIKELY(!{p.name}) && {outer(p)} == MPI_DATATYPE_NULL"
            yield f"if ({unset} && {count.name} == 0) {p.name} = ompi_type(MPI_BYTE);"


def pointer_checks(p: Parameter) -> Iterator[tuple[str, str]]:
    null = f'ompi_bad_pointer("{p.name}")'
    if p.optional or p.kind in ("buffer", "varargs") or (p.kind, p.direction) == ("address", "in"):
        return
    if p.length:
        yield f"{p.length} > 0 && !{outer(p)}", null
    elif p.length is None and (p.direction != "in" or p.kind in POINTERS or is_callback(p)):
        yield f"!{outer(p)}", null


def handle_checks(p: Parameter) -> Iterator[tuple[str, str]]:
    if p.kind not in HANDLES or p.direction == "out":
        return
    _, _, kind, null = HANDLES[p.kind]
    handle = "*" * (p.direction == "inout") + outer(p)
    absent = f"!{p.name}" + f" && {handle} != {null}" * p.optional
    yield absent, f'ompi_bad_handle("{p.name}", {handle}, {kind})'
    if p.kind == "datatype":
        yield f"{p.name} && !{p.name}->committed", f'ompi_uncommitted("{p.name}")'


def value_checks(p: Parameter) -> Iterator[tuple[str, str]]:
    if p.kind in VALUE_CHECKS and p.direction == "in" and p.length is None:
        condition, error = VALUE_CHECKS[p.kind]
        yield condition.format(p.name), error.format(p.name)


def buffer_checks(p: Parameter) -> Iterator[tuple[str, str]]:
    if p.kind == "buffer" and p.length:
        count, _, datatype = p.length.partition(" of ")
        yield f"ompi_is_too_long({count}, {datatype})", f'ompi_too_long("{count}", {count})'
        yield f"!ompi_is_buffer({p.name}, {count}, {datatype})", f'ompi_bad_buffer("{p.name}")'


def tool_checks(p: Parameter) -> Iterator[tuple[str, str]]:
    """MPI_T has error codes of its own, and no reasons."""
    for condition, _ in (*pointer_checks(p), *value_checks(p)):
        yield condition, "MPI_T_ERR_INVALID"
    yield from handle_checks(p)
    if p.kind == "buffer":
        yield f"!{p.name}", "MPI_T_ERR_INVALID"
    if is_tool_object(p):
        yield f"!{p.name}", TOOL_HANDLES[p.kind][1]
    if p.name.endswith("_index") and p.direction == "in" and not p.loose:
        namer = f"ompi_t_{p.name.removesuffix('_index')}_name"
        yield f"!{namer}({p.name})", "MPI_T_ERR_INVALID_INDEX"


def checks(function: Function) -> Iterator[tuple[str, str]]:
    """Conditions with their errors, ordered so that each may rely on those before it."""
    if "tool" in function.flags:
        yield "!ompi_t_is_open()", "MPI_T_ERR_NOT_INITIALIZED"
        yield from (check for p in function.parameters for check in tool_checks(p))
        return
    if "anytime" not in function.flags:
        yield "!ompi_running", "ompi_not_running()"
    strict = [p for p in function.parameters if not p.loose]
    strict.sort(key=lambda p: p.kind not in SCOPES)
    for p in strict:
        yield from pointer_checks(p)
        yield from handle_checks(p)
    for group in (value_checks, buffer_checks):
        for p in strict:
            yield from group(p)
    if kind := function.flags.get("topology"):
        yield f"!comm->topology || comm->topology->kind != {kind}", f"ompi_no_topology({kind})"


def constructor_call(function: Function) -> str:
    """A datatype's constructor only hands over its arguments, as the type's contents."""
    numbers, length, types = [], "0", "NULL, NULL"
    for p in (p for p in function.core if p.direction == "in"):
        length = p.length or length
        if p.kind in ("type", "MPI_Datatype"):
            types = f"NULL, {p.name}" if p.length else f"{p.name}, NULL"
        elif p.length:
            numbers.append(p.name if p.kind in WIDENING else f"{{{p.name}, false}}")
        else:
            numbers.append(f"{{&(int64_t){{{p.name}}}, true}}")
    arguments = f"{length}, (ompi_numbers[]){{{', '.join(numbers)}}}, {types}, large, &newtype"
    return f"ompi_type_create(MPI_COMBINER_{function.flags['combiner']}, {arguments})"


def call(function: Function) -> str:
    if function.call:
        return function.call
    if "combiner" in function.flags:
        return constructor_call(function)
    arguments = []
    for p in function.core:
        if p.kind in LARGE_CALLBACKS:
            arguments.append(f"(ompi_callback *){p.name}")
        elif p.kind != "varargs":
            arguments.append("&" * is_handed_back(p) + p.name)
    if "knows_large" in function.flags:
        arguments.append("large")
    if "forms" in function.flags:
        persistent = str(function.form == "persistent").lower()
        request = "NULL" if function.form == "blocking" else "&request"
        arguments.append(f"(ompi_form){{{request}, {persistent}}}")
    return f"{function.implementation}({', '.join(arguments)})"


def hand_back(p: Parameter, large: bool) -> str:
    if p.kind in HANDLES:
        handle, _, _, null = HANDLES[p.kind]
        value = f"{p.name} ? ({handle})ompi_handle({p.name}) : {null}"
        return f"if ({outer(p)}{' && called' * (p.direction == 'inout')}) *{outer(p)} = {value};"
    value = f"ompi_narrow({p.name})" if WIDENING[p.kind][large] == "int" else p.name
    return f"if (!error && {outer(p)}) *{outer(p)} = {value};"


def scope_of(function: Function) -> Parameter | None:
    """The parameter whose error handler hears of errors."""
    if "errors" in function.flags:
        return None
    return next((p for p in function.core if p.kind in SCOPES and p.direction != "out"), None)


def raising(function: Function, scope: Parameter | None) -> Iterator[str]:
    errors, name = function.flags.get("errors"), f'"{function.symbol}"'
    if errors == "errhandler":
        kind = HANDLES[function.core[-1].kind][2]
        yield f"if (error) error = ompi_raise_through(errhandler, {kind}, error, {name});"
    elif errors != "return":
        default = errors == "file" or (scope and scope.kind == "file")
        where = "scope" if scope else "NULL"
        groups = [p.name for p in function.core if p.kind == "group" and p.direction != "out"]
        if groups and not scope:
            where = f"ompi_scope_of_groups({groups[0]}, {groups[-1]})"
        if default:
            where = "scope ? scope : &ompi_file_null" if scope else "&ompi_file_null"
        yield f"if (OPAL_UNLIKELY(error)) error = ompi_raise({where}, error, {name});"


def moves_data(function: Function) -> bool:
    """Whether the call takes a buffer, which may be on a device."""
    return "anytime" not in function.flags and any(p.kind == "buffer" for p in function.core)


def body(function: Function) -> Iterator[str]:
    if "returns" in function.flags:
        yield f"return {call(function)};"
        return
    converted = [p for p in function.parameters if is_converted(p)]
    scope = scope_of(function)
    held = scope is not None and scope.direction == "inout"  # the call may free it
    yield f"const bool large = {str(function.large).lower()};"
    yield "bool called = false;"
    yield "int error;"
    yield "opal_lock();"
    if moves_data(function):
        yield "opal_accelerator_heed();"
    yield from (local(p) for p in converted)
    yield from stand_ins(function)
    if scope:
        yield f"ompi_object *scope = (ompi_object *){scope.name};"
    if held:
        yield "ompi_retain(scope);"
    for condition, error in checks(function):
        yield f"if (OPAL_UNLIKELY({condition})) error = {error}; else"
    outcome = f"ompi_device_outcome({call(function)})" if moves_data(function) else call(function)
    yield from observe.statement(function, scope, outcome)
    yield from (hand_back(p, function.large) for p in converted if is_handed_back(p))
    yield from raising(function, scope)
    if held:
        yield "ompi_release(scope);"
    yield from EPILOGUE
    yield "(void)large, (void)called;"
    yield "return error;"


def usual_conditions(function: Function) -> list[str]:
    """The arguments pass their checks, no tool is watching and no accelerator is active."""
    usual = ["!ompi_observed", "!ompi_events_due"]
    usual += ["opal_accelerator_is_absent()"] * moves_data(function)
    return usual + [f"!({condition})" for condition, _ in checks(function)]


def quick_body(function: Function, general: str) -> Iterator[str]:
    """Tries the short way, on the same checks. Anything unusual is left to the general entry."""
    converted = [p for p in function.parameters if is_converted(p)]
    usual = [*usual_conditions(function), call(function).replace("ompi_", "ompi_quick_", 1)]
    if any(p.name == "buf" for p in function.parameters):  # a message, whose one buffer decides
        usual.remove(absent := "opal_accelerator_is_absent()")
        usual.insert(-1, f"OPAL_LIKELY({absent}) || ompi_is_on_host(buf, datatype)")
    yield "if (OPAL_LIKELY(opal_lock_as_favourite())) {"
    yield from (local(p) for p in converted)
    yield from (f"if (OPAL_LIKELY({condition}))" for condition in usual)
    yield "{"
    yield from (hand_back(p, function.large) for p in converted if is_handed_back(p))
    yield "opal_unlock_as_favourite();"
    yield "return MPI_SUCCESS;"
    yield "}"
    yield "opal_unlock_as_favourite();"
    yield "}"
    yield f"return {forward(general, function)};"


def forward(name: str, function: Function) -> str:
    return f"{name}({', '.join(outer(p) for p in function.parameters)})"


def resumption(function: Function) -> Iterator[str]:
    """Finishes, under the exclusive lock, a call that began in parallel."""
    scope = scope_of(function)
    yield "opal_lock();"
    if scope:
        yield f"ompi_object *scope = ompi_retain({scope.name});"
    yield from observe.noting(function, scope, ["int error = rest.resume(&rest);"])
    yield from raising(function, scope)
    if scope:
        yield "ompi_release(scope);"
    yield from EPILOGUE
    yield "return error;"


def parallel_body(function: Function, general: str) -> Iterator[str]:
    """Tries the call under the shared lock. Anything unusual is left to the general entry."""
    converted = [p for p in function.parameters if is_converted(p)]
    manner = function.flags["parallel"]
    name, _, arguments = call(function).partition("(")
    context = "self, &rest" if manner == "resumes" else "self"
    attempt = f"{name.replace('ompi_', 'ompi_parallel_', 1)}({context}, {arguments}"
    if manner == "reads":
        attempt = f"{call(function)} == MPI_SUCCESS"
    usual = [*usual_conditions(function), "!ompi_events_heard", "!opal_peer_failures", attempt]
    yield "opal_thread *self = opal_lock_shared();"
    yield "if (OPAL_LIKELY(self)) {"
    yield from (local(p) for p in converted)
    if manner == "resumes":
        yield "ompi_unfinished rest;"
        yield "rest.resume = NULL;"
    yield from (f"if (OPAL_LIKELY({condition}))" for condition in usual)
    yield "{"
    yield "const bool called = true;"
    yield "{ const int error = MPI_SUCCESS;"
    yield from (hand_back(p, function.large) for p in converted if p.direction != "in")
    yield "(void)called, (void)error; }"
    yield "opal_unlock_shared(self);"
    if manner == "resumes":
        yield "if (OPAL_UNLIKELY(rest.resume)) {"
        yield from resumption(function)
        yield "}"
    yield "return MPI_SUCCESS;"
    yield "}"
    yield "opal_unlock_shared(self);"
    yield "}"
    yield f"return {forward(general, function)};"


def definition(head: str, function: Function, lines: Iterator[str]) -> Iterator[str]:
    parameters = [declare(p, outer(p), function.large) for p in function.parameters]
    yield f"\n{head}({', '.join(parameters) or 'void'})\n{{"
    yield from (f"    {line}" for line in lines)
    yield "}"


def entry_symbol(function: Function) -> str:
    return f"sonde_{function.symbol.removeprefix('MPI_')}"


def definitions(chapter: Chapter) -> Iterator[str]:
    yield '#include "ompi/bindings/c/entry.h"'
    yield '#include "generated/entries.h"'
    yield f'#include "generated/{chapter.name}.h"'
    yield from (f'#include "{header}"' for header in chapter.includes)
    for function in chapter.functions:
        lines = body(function)
        slower = f"general_{function.symbol}"
        if {"quick", "parallel"} & function.flags.keys():
            yield from definition(f"static OPAL_NOINLINE int {slower}", function, lines)
        if "parallel" in function.flags:
            parallel = f"parallel_{function.symbol}"
            lines = parallel_body(function, slower)
            yield from definition(f"static OPAL_NOINLINE int {parallel}", function, lines)
            slower = f"(OPAL_UNLIKELY(opal_threaded) ? {parallel} : {slower})"
            lines = iter([f"return {forward(slower, function)};"])
        if "quick" in function.flags:
            lines = quick_body(function, slower)
        result = function.flags.get("returns", "int")
        yield from definition(f"{result} {entry_symbol(function)}", function, lines)


def inside(p: Parameter) -> str:
    return f"{TOOL_HANDLES[p.kind][0]} *{p.name}" if is_tool_object(p) else declare_inside(p)


def implementations(chapter: Chapter) -> Iterator[str]:
    """Prototypes of the functions that the chapter's folder must define."""
    yield '#pragma once\n#include "ompi/core/object.h"\n'
    yield from (
        f"typedef struct {name} {name};"
        for name, _ in TOOL_HANDLES.values()
        if chapter.name == "mpit"
    )
    for function in chapter.functions:
        if function.call or function.large or function.form != "blocking":
            continue
        if "combiner" in function.flags:
            continue
        parameters = [inside(p) for p in function.core if p.kind != "varargs"]
        parameters += ["bool large"] * ("knows_large" in function.flags)
        parameters += ["ompi_form form"] * ("forms" in function.flags)
        result = function.flags.get("returns", "int")
        yield f"{result} {function.implementation}({', '.join(parameters) or 'void'});"


def declarations(functions: list[Function]) -> Iterator[str]:
    yield '#pragma once\n#include <mpi-ext.h>\n#include "opal/util/base.h"\n'
    yield from (f"OPAL_API {signature(f, entry_symbol(f))};" for f in functions)
