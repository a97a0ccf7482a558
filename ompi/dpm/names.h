/* What spawning needs of name publishing. */
#ifndef OMPI_DPM_NAMES_H
#define OMPI_DPM_NAMES_H

/* The environment setting by which a spawned job shares our published names, to free(). */
char *ompi_names_setting(void);

#endif
