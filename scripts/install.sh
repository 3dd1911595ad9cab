#!/usr/bin/env bash
# Installs what `make build` has built under $TENON_PREFIX. Only this step may go through sudo, so
# that nothing is built as root.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

prefix=$(expand_home "${TENON_PREFIX:?name a folder, as in: make install PREFIX=/usr/local}")
[[ $prefix == /* ]] || prefix=$PWD/$prefix
stage=$(expand_home "${DESTDIR:-}")

command=$(printf '%q --install %q --prefix %q' "$(command -v cmake)" "$PWD/build" "$prefix")
[[ -z $stage ]] || command="DESTDIR=$(printf %q "$stage") $command"
# CMake's folders take their permissions from the umask, and sudo keeps a strict one.
command="umask 022 && $command"

existing=$stage$prefix
until [[ -e $existing ]]; do existing=$(dirname "$existing"); done
if [[ -d $existing && -w $existing && $(id -u) != 0 ]]; then exec bash -c "$command"; fi

# The loader finds a library in /usr/local/lib only through its cache.
if [[ $stage$prefix =~ ^/usr(/local)?/?$ && -x /sbin/ldconfig ]]; then
    command+=" && /sbin/ldconfig"
fi
# If root made this, the user's next install could not write it.
mkdir -p build
touch build/install_manifest.txt
say "Installing into $stage$prefix"
as_root "$command" || die "Tenon was not installed. Name a folder of your own, as in" \
    "\`make install PREFIX=~/.local\`, or run this as root: $command"
