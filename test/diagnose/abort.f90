program give_up
    use mpi_f08
    call MPI_Init()
    call inner()
contains
    subroutine inner()
        call MPI_Abort(MPI_COMM_WORLD, 3)
    end subroutine
end program
