# The manual and the man pages. A page takes its list of options from the tool's own help.

manualdir = $(docdir)
exampledir = $(docdir)/examples
manual_DATA = $(wildcard $(srcdir)/docs/*.md $(srcdir)/docs/*.png $(srcdir)/docs/*.svg)
example_DATA = $(wildcard $(srcdir)/docs/examples/*.*)

MAN_PAGES = share/man/man1/mpicc.1 share/man/man1/mpirun.1 share/man/man1/ompi_info.1 \
	share/man/man1/sonde-check.1 share/man/man1/sonde-exec.1
manpagedir = $(mandir)/man1
manpage_DATA = $(MAN_PAGES)
CLEANFILES += $(MAN_PAGES)
LINKS += share/man/man1/mpiexec.1=mpirun.1 \
	$(foreach name,mpicxx mpic++ mpifort mpif90 mpif77,share/man/man1/$(name).1=mpicc.1)

HELP_OPTION = --help
share/man/man1/mpicc.1: HELP_OPTION = --showme:help

# A cross-built tool cannot be asked for its options, so its page only says how to ask.
if CROSS_COMPILING
TOOL_HELP = echo '  $(HELP_OPTION)  Lists the options'
else
TOOL_HELP = bin/$* $(HELP_OPTION)
endif

$(MAN_PAGES): share/man/man1/%.1: docs/man/%.1.in bin/%
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(TOOL_HELP) | \
	sed -nE 's/[\\]/\\e/g; s/-/\\-/g; s/^  ([^ ]+( [^ ]+)*)  +(.*)/.TP\n\\fB\1\\fR\n\\\&\3/p' | \
	sed -e 's/@version@/$(VERSION)/' -e '/@options@/{r /dev/stdin' -e 'd;}' $< >$@
