#!/usr/bin/env bash
# Makes a Debian package of a finished build. Usage: deb.sh BUILD_DIR OUTPUT_DIR
# All is under /opt, and the commands on PATH end in .sonde, so it clashes with no other MPI.
set -euo pipefail
umask 022
source=$(realpath "$(dirname "$0")/..") build=$(realpath "$1") output=$(realpath "$2")
prefix=/opt/sonde-mpi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/sonde-mpi
cd "$work"

make -s -C "$build" install-strip prefix=$prefix DESTDIR="$root" >/dev/null
mkdir -p "$root"/{DEBIAN,usr/bin,usr/share/man/man1,usr/share/doc/sonde-mpi}
install -m 644 "$source/LICENSE" "$root/usr/share/doc/sonde-mpi/copyright"
for path in "$root$prefix"/bin/*; do
    name=${path##*/}
    [[ $name == sonde-* ]] && public=$name || public=$name.sonde
    ln -s "$prefix/bin/$name" "$root/usr/bin/$public"
    [[ ! -e $root$prefix/share/man/man1/$name.1 ]] ||
        ln -s "$prefix/share/man/man1/$name.1" "$root/usr/share/man/man1/$public.1"
done

# Only the core's libraries are required. A plugin opens its own at run time, or is passed over.
touch debian/control
libraries=$(dpkg-shlibdeps -O --ignore-missing-info --warnings=0 -l"$root$prefix/lib" \
    "$root$prefix"/lib/libsonde.so "$root$prefix"/bin/mpirun "$root$prefix"/lib/sonde/*.so \
    2>"$work/log") || { cat "$work/log" >&2 && exit 1; }
optional=
for pair in pm_pmix=libpmix2 transport_{ofi=libfabric1,ucx=libucx0,verbs=libibverbs1}; do
    [[ ! -e $root$prefix/lib/sonde/mca_${pair%=*}.so ]] || optional+=${optional:+, }${pair#*=}
done
libraries+=$'\n'"Recommends: libdw1${optional:+, $optional}"
version=$(sed -n 's/^VERSION = //p' "$build/Makefile")
architecture=$(dpkg --print-architecture)

cat >"$root/DEBIAN/control" <<EOF
Package: sonde-mpi
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-Local build} <${DEBEMAIL:-root@localhost}>
Section: science
Priority: optional
Installed-Size: $(du -sk "$root" | cut -f1)
$(sed -E 's/^shlibs:([A-Za-z]+)=/\1: /' <<<"$libraries")
Suggests: gcc, g++, gfortran
Description: implementation of MPI 5.0
 The libraries, the launcher and the compiler wrappers, under $prefix.
 Programs that were built with Open MPI or MPICH run on it unchanged.
EOF
package=$output/sonde-mpi_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
