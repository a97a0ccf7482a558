pluginexec_PROGRAMS += lib/sonde/mca_launch_local.so
lib_sonde_mca_launch_local_so_SOURCES = mca/launch/local/local.c
lib_sonde_mca_launch_local_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

pluginexec_PROGRAMS += lib/sonde/mca_launch_ssh.so
lib_sonde_mca_launch_ssh_so_SOURCES = mca/launch/ssh/ssh.c
lib_sonde_mca_launch_ssh_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

pluginexec_PROGRAMS += lib/sonde/mca_launch_slurm.so
lib_sonde_mca_launch_slurm_so_SOURCES = mca/launch/slurm/slurm.c
lib_sonde_mca_launch_slurm_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

pluginexec_PROGRAMS += lib/sonde/mca_launch_pbs.so
lib_sonde_mca_launch_pbs_so_SOURCES = mca/launch/pbs/pbs.c
lib_sonde_mca_launch_pbs_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

pluginexec_PROGRAMS += lib/sonde/mca_launch_lsf.so
lib_sonde_mca_launch_lsf_so_SOURCES = mca/launch/lsf/lsf.c
lib_sonde_mca_launch_lsf_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

pluginexec_PROGRAMS += lib/sonde/mca_launch_gridengine.so
lib_sonde_mca_launch_gridengine_so_SOURCES = mca/launch/gridengine/gridengine.c
lib_sonde_mca_launch_gridengine_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

pluginexec_PROGRAMS += lib/sonde/mca_launch_flux.so
lib_sonde_mca_launch_flux_so_SOURCES = mca/launch/flux/flux.c
lib_sonde_mca_launch_flux_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

pluginexec_PROGRAMS += lib/sonde/mca_launch_prrte.so
lib_sonde_mca_launch_prrte_so_SOURCES = mca/launch/prrte/prrte.c
lib_sonde_mca_launch_prrte_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

pluginexec_PROGRAMS += lib/sonde/mca_launch_hydra.so
lib_sonde_mca_launch_hydra_so_SOURCES = mca/launch/hydra/hydra.c
lib_sonde_mca_launch_hydra_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
