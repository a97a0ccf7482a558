dnl The Fortran compiler, and whether the bindings can be built with it.

dnl SONDE_FORTRAN_SUITS(IF-NOT)
dnl Checks FC, and leaves the reason for a refusal in sonde_unsuited. A kind of -1 does not compile.
dnl ompi/bindings/fortran/descriptor.h has the compilers whose array descriptors are known.
AC_DEFUN([SONDE_FORTRAN_SUITS], [
AC_MSG_CHECKING([whether $FC suits the bindings])
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
subroutine check
  use iso_fortran_env
  interface
    subroutine send(buffer)
      type(*) :: buffer(..)
    end
  end interface
  integer(merge(4, -1, index(compiler_version(), "GCC") + index(compiler_version(), "flang") > 0)) :: known
  integer(merge(4, -1, all((/kind(0), kind(.true.), kind(0.0), kind(0d0)/) == (/4, 4, 4, 8/)))) :: sizes
  integer(merge(4, -1, transfer(1_8, 0) == 1)) :: little_endian
end]])], [AC_MSG_RESULT([yes])],
  [AC_MSG_RESULT([no])
   sonde_unsuited="$FC is not GNU Fortran or LLVM Flang with the default kinds, little-endian"
   $1])])

dnl SONDE_FORTRAN
dnl Follows AC_PROG_FC. Defines the Automake conditional BUILD_FORTRAN, and SONDE_FORTRAN_TYPES.
AC_DEFUN([SONDE_FORTRAN], [
AC_ARG_ENABLE([fortran], [AS_HELP_STRING([--disable-fortran], [build no Fortran bindings])],
  [], [AS_CASE([$CFLAGS], [*-fsanitize=*], [enable_fortran=no], [enable_fortran=check])])
AC_LANG_PUSH([Fortran])
ac_ext=f90
sonde_lacks_fortran=
AS_IF([test "$enable_fortran" = no], [sonde_lacks_fortran="it is disabled"],
  [test -z "$FC"], [sonde_lacks_fortran="there is no compiler (Debian package gfortran)"],
  [SONDE_FORTRAN_SUITS([sonde_lacks_fortran=$sonde_unsuited])])
AS_IF([test -z "$sonde_lacks_fortran"], [
  AC_MSG_CHECKING([for the optional Fortran types])
  sonde_types= sonde_found=
  for sonde_type in logical:1 logical:2 logical:4 logical:8 logical:16 integer:1 integer:2 \
      integer:4 integer:8 integer:16 real:2 real:4 real:8 real:16 complex:4 complex:8 complex:16 \
      complex:32; do
    sonde_class=${sonde_type%:*} sonde_size=${sonde_type@%:@*:}
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[$sonde_class*$sonde_size x; end]])],
      [sonde_has=true sonde_found="$sonde_found $sonde_class$sonde_size"], [sonde_has=false])
    sonde_types="$sonde_types {\"mpi_$sonde_class${sonde_size}_supported\", \"$sonde_has\"},"
  done
  AC_MSG_RESULT([$sonde_found])
  SONDE_ROW([fortran], [yes], [$FC])],
  [test "$enable_fortran" = yes], [AC_MSG_ERROR([Fortran was asked for, but $sonde_lacks_fortran])],
  [SONDE_ROW([fortran], [no], [$sonde_lacks_fortran])])
AC_ARG_VAR([MORE_FC], [More Fortran compilers to build the modules for, one word for each])
AS_IF([test -n "$MORE_FC" && test -n "$sonde_lacks_fortran"],
  [AC_MSG_ERROR([MORE_FC was given, but there is no Fortran: $sonde_lacks_fortran])])
sonde_fc=$FC sonde_fcflags=$FCFLAGS FCFLAGS=
for FC in $MORE_FC; do
  SONDE_FORTRAN_SUITS([AC_MSG_ERROR([in MORE_FC, $sonde_unsuited])])
  SONDE_ROW([fortran], [yes], [$FC])
done
FC=$sonde_fc FCFLAGS=$sonde_fcflags
AC_LANG_POP([Fortran])
AC_DEFINE_UNQUOTED([SONDE_FORTRAN_TYPES], [$sonde_types], [Info pairs on the optional Fortran types.])
test -z "$sonde_lacks_fortran" || FC=none
AM_CONDITIONAL([BUILD_FORTRAN], [test -z "$sonde_lacks_fortran"])])
