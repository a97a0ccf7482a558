/* What spawning needs of name publishing. */
#ifndef OMPI_DPM_NAMES_H
#define OMPI_DPM_NAMES_H

/* NAME=VALUE, to free(), by which a spawned job shares our published names. */
char *ompi_names_setting(void);

#endif
