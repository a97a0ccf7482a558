# The module file, whose name is the version.
modulefiledir = $(datadir)/modulefiles/sonde-mpi
modulefile_DATA = generated/modulefiles/$(VERSION)

generated/modulefiles/$(VERSION): packaging/modulefile.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|@version@|$(VERSION)|' \
		-e 's|@to_prefix@|$(call RELATIVE,$(modulefiledir),$(prefix))|' \
		-e 's|@to_bin@|$(call RELATIVE,$(modulefiledir),$(bindir))|' \
		-e 's|@to_man@|$(call RELATIVE,$(modulefiledir),$(mandir))|' \
		-e 's|@to_lib@|$(call RELATIVE,$(modulefiledir),$(libdir))|' $< >$@
