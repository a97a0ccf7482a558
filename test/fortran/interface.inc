! For sources that are compiled for each interface: with MPIF_H, with F08, or with neither.
#if defined(MPIF_H)
#define USE_MPI include 'mpif.h'
#elif defined(F08)
#define USE_MPI use mpi_f08
#else
#define USE_MPI use mpi
#endif

#ifdef F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif
