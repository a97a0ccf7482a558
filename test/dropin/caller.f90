! Calls library.c with Fortran's handle of a communicator.
program caller
  use mpi
  implicit none
  interface
    integer(c_int) function library_sum_in_fortran_comm(comm) bind(c)
      use, intrinsic :: iso_c_binding, only: c_int
      integer(c_int) :: comm
    end function
  end interface
  integer :: total, ierror
  call MPI_Init(ierror)
  total = library_sum_in_fortran_comm(MPI_COMM_WORLD)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, ierror)
  print '(i0)', total
  call MPI_Finalize(ierror)
end program
