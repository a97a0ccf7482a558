! Distributed arrays with blocks of 19, and Open MPI's names for fault tolerance. It prints MPI_FT.
#include "interface.inc"

program extensions
  USE_MPI
#if defined(MPIF_H)
  include 'mpif-ext.h'
#elif defined(F08)
  use mpi_f08_ext
#else
  use mpi_ext
#endif
  HANDLE(MPI_Comm) :: comm
  integer :: e, class
  integer(MPI_ADDRESS_KIND) :: value
  logical :: flag

  call MPI_Init(e)
  call check_share(MPI_DISTRIBUTE_BLOCK, 19, 19)
  call check_share(MPI_DISTRIBUTE_CYCLIC, 19, 19)
  call check_share(MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_DFLT_DARG, 15)

  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_FT, value, flag, e)
  call check(flag .and. OMPI_HAVE_MPI_EXT == 1, 'the attribute')
  print '(i0)', value
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, e)
  call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN, e)
  call MPIX_Comm_revoke(comm, e)
  call MPI_Ssend(e, 0, MPI_INTEGER, 0, 0, comm, class)
  call check(class == MPI_ERR_REVOKED .and. class == MPIX_ERR_REVOKED, 'the class')
  call check(MPI_ERR_PROC_FAILED == MPIX_ERR_PROC_FAILED, 'a failure')
  call check(MPI_ERR_PROC_FAILED_PENDING == MPIX_ERR_PROC_FAILED_PENDING, 'a pending failure')
#ifdef F08
  call MPIX_Comm_is_revoked(comm, class)
  call check(class == 1, 'an integer flag')
#else
  call MPIX_Comm_is_revoked(comm, flag, e)
  call check(flag, 'a logical flag')
#endif
  call MPI_Finalize(e)

contains

  subroutine check_share(distrib, darg, expected)
    integer, intent(in) :: distrib, darg, expected
    HANDLE(MPI_Datatype) :: array, old(1)
    integer :: bytes, integers(8)
    integer(MPI_ADDRESS_KIND) :: addresses(1)
    call MPI_Type_create_darray(2, 0, 1, [30], [distrib], [darg], [2], MPI_ORDER_FORTRAN, &
                                MPI_CHARACTER, array, e)
    call MPI_Type_size(array, bytes, e)
    call MPI_Type_get_contents(array, 8, 0, 1, integers, addresses, old, e)
    call check(bytes == expected .and. all(integers(5:6) == [distrib, darg]), 'an array')
#if defined(F08) && defined(NATIVE)
    call MPI_Type_create_darray(2, 0, 1, [30_MPI_COUNT_KIND], [distrib], [darg], [2], &
                                MPI_ORDER_FORTRAN, MPI_CHARACTER, array)
    call MPI_Type_size(array, bytes)
    call check(bytes == expected, 'a large array')
#endif
  end subroutine
end program
