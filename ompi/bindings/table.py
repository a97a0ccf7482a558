"""Reads the API table (api/*.api) and the constants. README.md describes both formats."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

HERE = Path(__file__).parent
ENTRY = re.compile(r"(\w+)\((.*?)\)(.*?)(?: (call|does) (.*))?")
PARAMETER = re.compile(r"(loose )?(?:(in|out|inout) )?(\w+)(\?)?(?: (\w+))?(?:\[(.*)\])?")
FLAGS = {"large", "knows_large", "forms", "quick", "parallel", "anytime", "tool"}
FLAGS |= {"errors", "returns", "combiner", "topology"}


class TableError(Exception):
    """A mistake in the table."""


@dataclass(frozen=True)
class Parameter:
    kind: str
    name: str
    direction: str = "in"
    length: str | None = None  # None: not an array; "": of a length that the table cannot say
    optional: bool = False
    loose: bool = False


@dataclass(frozen=True)
class Function:
    """One C function. `core` holds the parameters that all its forms share."""

    name: str
    core: tuple[Parameter, ...]
    flags: dict[str, str]
    implementation: str
    call: str | None
    prefix: str
    form: str = "blocking"
    large: bool = False

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        request = Parameter("request", "request", "out")
        info = Parameter("info", "info", optional=True)
        extra = {"blocking": (), "nonblocking": (request,), "persistent": (info, request)}
        return self.core + extra[self.form]

    @property
    def symbol(self) -> str:
        return f"{self.prefix}_{self.name}"


@dataclass
class Chapter:
    name: str
    includes: list[str] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)


@dataclass(frozen=True)
class Constant:
    name: str
    ctype: str
    value: int
    heading: str


def statements(path: Path) -> list[str]:
    """The file's lines, each joined with the indented lines that follow it."""
    return re.sub(r"\n +", " ", path.read_text(encoding="utf-8")).splitlines()


def parse_parameter(text: str) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if not match:
        raise TableError(f"cannot read the parameter {text!r}")
    loose, direction, kind, optional, name, length = match.groups()
    return Parameter(kind, name or kind, direction or "in", length, bool(optional), bool(loose))


def settings(words: str) -> dict[str, str]:
    return dict(word.partition("=")[::2] for word in words.split())


def parse_entry(text: str, prefix: str, shared_flags: str) -> Function:
    match = ENTRY.fullmatch(text)
    if not match:
        raise TableError(f"cannot read the entry {text!r}")
    name, parameters, words, verb, call = match.groups()
    if verb == "does":
        call = f"({call}, MPI_SUCCESS)"
    flags = settings(f"{shared_flags} {words}")
    if unknown := flags.keys() - FLAGS:
        raise TableError(f"{name} has unknown flags: {', '.join(sorted(unknown))}")
    core = tuple(parse_parameter(item) for item in parameters.split(", ") if item)
    return Function(name, core, flags, f"ompi_{name.lower()}", call, prefix)


def variants(entry: Function) -> Iterator[Function]:
    """The C functions that one entry stands for."""
    forms = [entry]
    if "forms" in entry.flags:
        forms.append(replace(entry, name="I" + entry.name.lower(), form="nonblocking"))
        forms.append(replace(entry, name=entry.name + "_init", form="persistent"))
    for form in forms:
        yield form
        if "large" in entry.flags:
            yield replace(form, name=form.name + "_c", large=True)


def read_chapter(path: Path) -> Chapter:
    chapter = Chapter(path.stem)
    prefix, shared_flags = "MPI", ""
    cases: list[dict[str, str]] = []
    for text in statements(path):
        word, _, rest = text.partition(" ")
        if word == "include":
            chapter.includes.append(rest)
        elif word == "prefix":
            prefix = rest
        elif word == "flags":
            shared_flags = rest
        elif word == "for":
            cases.append(settings(rest))
        elif not text:
            cases = []
        elif word != "#":
            for case in cases or [{}]:
                entry = parse_entry(Template(text).substitute(case), prefix, shared_flags)
                chapter.functions.extend(variants(entry))
    return chapter


def read_chapters() -> list[Chapter]:
    return [read_chapter(path) for path in sorted(HERE.glob("api/*.api"))]


def read_constants() -> list[Constant]:
    constants = []
    heading = ""
    for text in statements(HERE / "constants.txt"):
        if text.startswith("#"):
            heading = text[2:]
        elif text:
            ctype, _, items = text.partition(": ")
            for name, _, value in (item.partition("=") for item in items.split()):
                constants.append(Constant(f"MPI_{name}", ctype, int(value), heading))
    return constants
