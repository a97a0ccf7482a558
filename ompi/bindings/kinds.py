"""What each kind of parameter is in the standard's C binding, and inside the library."""

from table import Function, Parameter, TableError

# kind: (the handle's type, the object's type, the object's kind, the null handle)
HANDLES = {
    kind: (
        f"MPI_{name}",
        f"ompi_{name.lower()}",
        f"OMPI_{name.upper()}",
        f"MPI_{name.upper()}_NULL",
    )
    for kind, name in [("type", "Datatype")]
    + [
        (name.lower(), name)
        for name in """Comm Datatype Errhandler File Group Info Message Op Request Session
        Win""".split()
    ]
}

# kind: (the type in the plain function, the type in its _c twin)
WIDENING = {
    "count": ("int", "MPI_Count"),
    "number": ("int", "MPI_Count"),
    "displ": ("int", "MPI_Aint"),
    "span": ("MPI_Aint", "MPI_Count"),
}

# These are all int in C. They stay apart because other languages and ABIs translate them.
INTEGERS = """int length logical index rank dest source tag anytag keyval errorcode thread_level
    comparison split_type color amode whence assertion lock_type order distribution darg combiner
    typeclass topology weight""".split()

PLAIN = dict.fromkeys(INTEGERS, "int") | {
    "double": "double",
    "aint": "MPI_Aint",
    "offset": "MPI_Offset",
    "bigcount": "MPI_Count",
}

# kind: (as an input, as an output)
POINTERS = {
    "buffer": ("const void *{}", "void *{}"),
    "address": ("void *{}", "void *{}"),
    "string": ("const char *{}", "char *{}"),
    "strings": ("char *{}[]", "char ***{}"),
    "string_lists": ("char **{}[]", "char **{}[]"),
    "status": ("const MPI_Status *{}", "MPI_Status *{}"),
    "triplet": ("int {}[][3]", "int {}[][3]"),
    "varargs": ("...", "..."),
}

LARGE_CALLBACKS = {"MPI_User_function", "MPI_Datarep_conversion_function"}


def is_callback(parameter: Parameter) -> bool:
    return parameter.kind.endswith("_function")


def element_type(kind: str, large: bool) -> str:
    if kind in HANDLES:
        return HANDLES[kind][0]
    if kind in WIDENING:
        return WIDENING[kind][large]
    if kind in PLAIN:
        return PLAIN[kind]
    if kind.startswith(("MPI_", "MPIX_")):
        return kind + "_c" * (large and kind in LARGE_CALLBACKS)
    raise TableError(f"unknown kind {kind!r}")


def declare(parameter: Parameter, name: str, large: bool) -> str:
    """The declaration in the C binding."""
    written = parameter.direction != "in"
    if parameter.kind in POINTERS:
        return POINTERS[parameter.kind][written].format(name)
    ctype = element_type(parameter.kind, large)
    if parameter.length is not None:
        # GCC warns when a sentinel such as MPI_UNWEIGHTED is passed for a declared array.
        array = f"*{name}" if parameter.kind == "weight" else f"{name}[]"
        return f"{'' if written else 'const '}{ctype} {array}"
    return f"{ctype} {'*' if written or is_callback(parameter) else ''}{name}"


def declare_inside(parameter: Parameter) -> str:
    """The declaration in the function that does the work, for both the plain and the _c form."""
    name, written = parameter.name, parameter.direction != "in"
    if parameter.kind in HANDLES:
        return f"{HANDLES[parameter.kind][1]} *{'*' * written}{name}"
    if parameter.kind in WIDENING and parameter.length is not None:
        return f"ompi_numbers {name}"
    if parameter.kind in WIDENING:
        return f"int64_t {'*' * written}{name}"
    if parameter.kind in LARGE_CALLBACKS:
        return f"ompi_callback *{name}"
    return declare(parameter, name, False)


def signature(function: Function, symbol: str) -> str:
    """The function's C signature under this symbol."""
    parameters = [declare(p, p.name, function.large) for p in function.parameters]
    return f"{function.flags.get('returns', 'int')} {symbol}({', '.join(parameters) or 'void'})"
