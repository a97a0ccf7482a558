! Sums over a grid of ScaLAPACK's, which is made from the program's own communicator.
program blacs_sum
  implicit none
  include 'mpif.h'
  integer :: ranks, context, total(1), ierror
  integer, external :: sys2blacs_handle
  call MPI_Init(ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  context = sys2blacs_handle(MPI_COMM_WORLD)
  call blacs_gridinit(context, 'R', 1, ranks)
  total = 1
  call igsum2d(context, 'A', ' ', 1, 1, total, 1, -1, -1)
  if (total(1) /= ranks) error stop 'the sum is wrong'
  call blacs_gridexit(context)
  call MPI_Finalize(ierror)
end program
