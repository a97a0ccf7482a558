"""What tools see of the library as a whole."""

import re

from harness import BUILD, OMPI_INFO, program, run


def test_no_part_of_the_c_library_calls_a_function_that_a_tool_can_replace():
    libraries = [path for path in (BUILD / "lib").rglob("*.so*") if not path.is_symlink()]
    assert len(libraries) > 2
    for library in libraries:
        if re.search("fort|mpifh|usempi", library.name):
            continue  # a tool must see its calls, and fortran/test_linking.py counts them
        relocations = run("readelf", "--relocs", "--wide", library).stdout
        called = set(re.findall(r" (P?MPIX?_[A-Z][a-z_]\w*[a-z])\b", relocations))
        assert called <= {"PMPI_Init"}, library  # whose address shows another MPI in front of ours


def test_every_parameter_is_a_control_variable():
    variables = set(run(program("mpi/mpit/variables.c"), "list").stdout.split())
    report = run(OMPI_INFO, "--all", "--parsable").stdout
    parameters = set(re.findall(r"param:(\w+):value", report))
    parameters -= set(re.findall(r"param:(\w+):synonym_of", report))
    assert "transport" in parameters
    assert parameters <= variables, parameters - variables
