"""What the tests that compile Fortran share."""

from harness import BUILD, SANITIZED, Skip, missing

MPIFORT = BUILD / "bin/mpifort"
INTERFACES = (["-DMPIF_H"], [], ["-DF08"])  # for interface.inc


def need_fortran():
    if not MPIFORT.exists():
        if SANITIZED:
            raise Skip("a build with a sanitizer has no Fortran unless it is asked for")
        missing("gfortran")
