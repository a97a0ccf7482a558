# The build tree is laid out like an installation (bin, lib, include), and works as one.
# Each folder lists its own files in local.mk.

ACLOCAL_AMFLAGS = -I build-aux/m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -Iinclude $(HWLOC_CPPFLAGS) $(LIBEVENT_CPPFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fPIC -fvisibility=hidden -fno-semantic-interposition \
	$(NO_PLT) $(WARNINGS)
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wno-unused-parameter \
	-Wno-missing-field-initializers

# Shared objects are linked as Automake programs, which gives them exactly these flags and paths.
sharedexecdir = $(libdir)
pluginexecdir = $(libdir)/sonde
sharedexec_PROGRAMS = lib/libsonde.so
pluginexec_PROGRAMS =
bin_PROGRAMS =

LDADD = lib/libsonde.so
PLUGIN_LINK_FLAGS = -shared
BIN_TO_LIB = $(shell realpath -ms --relative-to='$(bindir)' '$(libdir)')
TOOL_LINK_FLAGS = -Wl,-rpath,'$$ORIGIN/$(BIN_TO_LIB):$$ORIGIN/../lib'

lib_libsonde_so_SOURCES =
nodist_lib_libsonde_so_SOURCES =
lib_libsonde_so_LDFLAGS = -shared -Wl,-soname,libsonde.so -Wl,-z,nodelete -Wl,-Bsymbolic-functions \
	-Wl,-z,defs
lib_libsonde_so_LDADD = $(HWLOC_LIBS) $(LIBEVENT_LIBS) -lm

BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md CONTRIBUTING.md LICENSE README.md autogen.sh dev docs packaging \
	pyproject.toml test

# Symbolic links in bin, lib and share/man, each as LINK=TARGET.
LINKS =

include opal/local.mk
include ompi/local.mk
include mca/local.mk
include docs/local.mk
include packaging/local.mk

# Automake makes these first only for "all", "check" and "install", and not for a single target.
EVERY_OBJECT = $(foreach list,$(filter %_OBJECTS,$(.VARIABLES)),$($(list)))
$(EVERY_OBJECT): | $(BUILT_SOURCES)

all-local:
	@$(MKDIR_P) $(sort $(foreach link,$(LINKS),$(dir $(firstword $(subst =, ,$(link))))))
	@for link in $(LINKS); do ln -sfn "$${link#*=}" "$${link%=*}"; done

INSTALLED_LINK = name=$${link%=*}; case $$name in \
	bin/*) path='$(bindir)'/$${name\#bin/};; \
	lib/*) path='$(libdir)'/$${name\#lib/};; \
	*) path='$(mandir)'/$${name\#share/man/};; \
	esac; path="$(DESTDIR)$$path"

install-exec-hook:
	for link in $(LINKS); do $(INSTALLED_LINK); \
	$(MKDIR_P) "$${path%/*}" && ln -sfn "$${link#*=}" "$$path" || exit; done

uninstall-hook:
	for link in $(LINKS); do $(INSTALLED_LINK); rm -f "$$path"; done

clean-local:
	for link in $(LINKS); do rm -f "$${link%=*}"; done
	rm -rf generated test-work

check-local: all
	$(PYTHON) -B $(srcdir)/test/run.py --build . $(TEST_FLAGS)
