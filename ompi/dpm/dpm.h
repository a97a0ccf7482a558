/* Dynamic processes, as other folders see them. Callers hold the lock. */
#ifndef OMPI_DPM_DPM_H
#define OMPI_DPM_DPM_H

/* In the MPI_Init of a spawned job, once MPI_COMM_WORLD exists: connects to the spawner. */
int ompi_dpm_meet_parent(void);

#endif
