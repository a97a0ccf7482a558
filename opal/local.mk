lib_libsonde_so_SOURCES += \
	opal/accelerator.c opal/accelerator.h \
	opal/base.c opal/base.h \
	opal/card.c opal/card.h \
	opal/clock.c opal/clock.h \
	opal/contact.c opal/contact.h \
	opal/copy.c opal/copy.h \
	opal/counter.c opal/counter.h \
	opal/courier.c opal/courier.h \
	opal/crowd.c opal/crowd.h \
	opal/door.c opal/door.h \
	opal/event.c opal/event.h \
	opal/fallback.c opal/fallback.h \
	opal/launch.c opal/launch.h \
	opal/lifeline.c opal/lifeline.h \
	opal/list.h \
	opal/loader.c opal/loader.h \
	opal/lock.c opal/lock.h \
	opal/loopback.c \
	opal/map.c opal/map.h \
	opal/message.c opal/message.h \
	opal/network.c opal/network.h \
	opal/param.c opal/param.h \
	opal/param_alias.c \
	opal/param_check.c \
	opal/param_file.c opal/param_file.h \
	opal/param_setting.c opal/param_setting.h \
	opal/param_text.c opal/param_text.h \
	opal/paths.c opal/paths.h \
	opal/peer.c opal/peer.h \
	opal/peer_letters.c opal/peer_letters.h \
	opal/pm.c opal/pm.h \
	opal/pm_client.c opal/pm_client.h \
	opal/pm_locate.c \
	opal/pm_spawn.c \
	opal/pm_wire.c opal/pm_wire.h \
	opal/progress_thread.c opal/progress_thread.h \
	opal/registry.c opal/registry.h \
	opal/registry_plugin.c opal/registry_plugin.h \
	opal/registry_select.c \
	opal/resources.c opal/resources.h \
	opal/shmem.c opal/shmem.h \
	opal/smsc.h \
	opal/staging.c \
	opal/topology.c opal/topology.h \
	opal/transport.h \
	opal/wait.c opal/wait.h \
	opal/writer.c opal/writer.h

pluginexec_PROGRAMS += lib/sonde/bookmark.so
lib_sonde_bookmark_so_SOURCES = opal/bookmark.c
lib_sonde_bookmark_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_sonde_bookmark_so_LDADD =

# The path from one folder to another, which is absolute unless both move with the prefix.
RELATIVE = $(shell realpath -ms --relative-base='$(prefix)' --relative-to='$(1)' '$(2)')

BUILT_SOURCES += generated/installation.h

generated/installation.h: Makefile
	$(AM_V_GEN)$(MKDIR_P) generated && \
	define() { printf '#define SONDE_%s "%s"\n' "$$1" "$$(printf %s "$$2" | sed 's/["\\]/\\&/g')"; } && { \
	define VERSION '$(VERSION)'; \
	define CONFIGURE_LINE "$$(./config.status --config)"; \
	define HOST '$(host)'; \
	define CC '$(CC)'; \
	define CXX '$(CXX)'; \
	define FC '$(FC)'; \
	define LIB_TO_PREFIX '$(call RELATIVE,$(libdir),$(prefix))'; \
	define LIB_TO_BINDIR '$(call RELATIVE,$(libdir),$(bindir))'; \
	define LIB_TO_INCLUDEDIR '$(call RELATIVE,$(libdir),$(includedir))'; \
	define LIB_TO_SYSCONFDIR '$(call RELATIVE,$(libdir),$(sysconfdir))'; \
	} >$@.new && mv $@.new $@

# What a user's own plugin may include.
pluginincludedir = $(includedir)/sonde/opal
plugininclude_HEADERS = opal/accelerator.h opal/base.h opal/contact.h opal/copy.h opal/counter.h \
	opal/door.h opal/network.h \
	opal/event.h opal/launch.h opal/list.h opal/loader.h opal/lock.h \
	opal/map.h opal/message.h opal/param.h \
	opal/paths.h opal/peer.h opal/pm.h opal/registry.h opal/shmem.h opal/smsc.h opal/topology.h \
	opal/transport.h opal/wait.h opal/writer.h
