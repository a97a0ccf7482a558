# The Fortran bindings. What C programs and other ABIs use is built without a Fortran compiler too.

lib_libsonde_so_SOURCES += ompi/bindings/fortran/core.c ompi/bindings/fortran/core.h ompi/bindings/fortran/sentinels.c \
	ompi/bindings/fortran/sentinels.h
lib_libmpi_abi_so_1_SOURCES += ompi/bindings/fortran/interop.c ompi/bindings/fortran/standard.h

# The sentinels are in each ABI's C library, so that C can name them without the Fortran one.
BUILT_SOURCES += generated/sentinels/stamp
generated/sentinels/stamp: $(GENERATOR) ompi/bindings/fortran.py ompi/bindings/sentinels.py \
	ompi/bindings/dropin_facts.py ompi/bindings/dropin/openmpi.txt
	$(AM_V_GEN)$(PYTHON) -B $(srcdir)/ompi/bindings/sentinels.py . && touch $@
generated/sentinels/%.c: | generated/sentinels/stamp ;
EXTRA_DIST += ompi/bindings/sentinels.py

nodist_lib_libmpi_abi_so_1_SOURCES += generated/sentinels/standard_storage.c \
	generated/sentinels/standard_table.c
pluginexec_PROGRAMS += lib/sonde/sentinels_standard.so
nodist_lib_sonde_sentinels_standard_so_SOURCES = generated/sentinels/standard_forwarders.c
lib_sonde_sentinels_standard_so_LDFLAGS = -shared
lib_sonde_sentinels_standard_so_LDADD =

# Compiled once for each ABI.
FORTRAN_RUNTIME = ompi/bindings/fortran/attributes.c ompi/bindings/fortran/callbacks.c ompi/bindings/fortran/glue.h \
	ompi/bindings/fortran/handles.c ompi/bindings/fortran/predefined.h ompi/bindings/fortran/removed.c \
	ompi/bindings/fortran/descriptor.h ompi/bindings/fortran/sections.c ompi/bindings/fortran/strings.c
FORTRAN_GENERATOR = ompi/bindings/fortran.api ompi/bindings/fortran.py ompi/bindings/fortran_glue.py
FORTRAN_TEMPLATES = ompi/bindings/fortran_modules.py ompi/bindings/fortran/common.inc.in \
	ompi/bindings/fortran/legacy.inc.in ompi/bindings/fortran/mpif.h.in ompi/bindings/fortran/mpi.f90.in \
	ompi/bindings/fortran/mpi_f08.f90.in ompi/bindings/fortran/sonde_mpi_types.f90.in ompi/bindings/fortran/mpif-ext.h.in \
	ompi/bindings/fortran/mpi_ext.f90.in ompi/bindings/fortran/mpi_f08_ext.f90.in
EXTRA_DIST += $(FORTRAN_GENERATOR) $(FORTRAN_TEMPLATES) ompi/bindings/fortran/darg.map

if BUILD_FORTRAN
FORTRAN_MODULES = sonde_mpi_types mpi mpi_f08 mpi_ext mpi_f08_ext
FORTRAN_OBJECTS = $(FORTRAN_MODULES:%=generated/%.o)

# The objects are not Automake's, which would link with the Fortran compiler and its library.
sharedexec_PROGRAMS += lib/libmpifort_abi.so.1
lib_libmpifort_abi_so_1_SOURCES = $(FORTRAN_RUNTIME) ompi/bindings/fortran/standard.c \
	ompi/bindings/fortran/darg.c
nodist_lib_libmpifort_abi_so_1_SOURCES = generated/fortran.c
lib_libmpifort_abi_so_1_LDADD = $(FORTRAN_OBJECTS) lib/libmpi_abi.so.1 lib/libsonde.so
lib_libmpifort_abi_so_1_DEPENDENCIES = $(lib_libmpifort_abi_so_1_LDADD) ompi/bindings/fortran/darg.map
lib_libmpifort_abi_so_1_LDFLAGS = -shared -Wl,-soname,libmpifort_abi.so.1 -Wl,-rpath,'$$ORIGIN' \
	-Wl,--version-script,$(srcdir)/ompi/bindings/fortran/darg.map
LINKS += lib/libmpifort_abi.so=libmpifort_abi.so.1 lib/libmpifort.so=libmpifort_abi.so.1

fortranincludedir = $(includedir)
nodist_fortraninclude_HEADERS = include/mpif.h include/mpif-ext.h $(FORTRAN_MODULES:%=include/%.mod)
BUILT_SOURCES += generated/fortran.stamp
CLEANFILES += $(nodist_fortraninclude_HEADERS)

generated/fortran.stamp: $(GENERATOR) $(FORTRAN_GENERATOR) $(FORTRAN_TEMPLATES)
	$(AM_V_GEN)$(PYTHON) -B $(srcdir)/ompi/bindings/fortran_modules.py . && touch $@

generated/fortran.c include/mpif.h include/mpif-ext.h $(FORTRAN_MODULES:%=generated/%.f90): \
	| generated/fortran.stamp

$(FORTRAN_OBJECTS): generated/%.o: generated/%.f90
	$(AM_V_GEN)$(FC) $(FCFLAGS) -fPIC -Iinclude -Jinclude -c $< -o $@

generated/mpi.o generated/mpi_f08.o: generated/sonde_mpi_types.o
generated/mpi_ext.o: generated/mpi.o include/mpif-ext.h
generated/mpi_f08_ext.o: generated/mpi_f08.o include/mpif-ext.h
$(FORTRAN_MODULES:%=include/%.mod): include/%.mod: | generated/%.o

# Each of MORE_FC has modules of its own, and an archive of their code. They share the library.
MORE_FORTRAN = $(addprefix sonde/fortran/,$(notdir $(MORE_FC)))
noinst_DATA = $(MORE_FORTRAN:%=lib/%/libmpifort_modules.a)

lib/sonde/fortran/%/libmpifort_modules.a: $(FORTRAN_MODULES:%=generated/%.f90) include/mpif-ext.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) generated/$* include/sonde/fortran/$* && \
	for module in $(FORTRAN_MODULES); do \
	$(filter $* %/$*,$(MORE_FC)) -O2 -fPIC -Iinclude/sonde/fortran/$* -Iinclude \
		-Jinclude/sonde/fortran/$* -c generated/$$module.f90 -o generated/$*/$$module.o || exit; \
	done && ar rcs $@ $(FORTRAN_MODULES:%=generated/$*/%.o)

install-data-local:
	for folder in $(MORE_FORTRAN); do \
	$(MKDIR_P) "$(DESTDIR)$(includedir)/$$folder" "$(DESTDIR)$(libdir)/$$folder" && \
	$(INSTALL_DATA) include/$$folder/*.mod "$(DESTDIR)$(includedir)/$$folder" && \
	$(INSTALL_DATA) lib/$$folder/*.a "$(DESTDIR)$(libdir)/$$folder" || exit; done

uninstall-local:
	for folder in $(MORE_FORTRAN); do \
	rm -f "$(DESTDIR)$(includedir)/$$folder"/*.mod "$(DESTDIR)$(libdir)/$$folder"/*.a; done

CLEANFILES += $(noinst_DATA) $(MORE_FORTRAN:%=include/%/*.mod)
endif
