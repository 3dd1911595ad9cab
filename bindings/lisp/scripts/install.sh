#!/usr/bin/env bash
# Installs the named Lisps (sbcl, ecl) and the libraries that the systems need, if they are missing.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../../scripts/common.sh"

if have apt-get; then
    scripts/setup.sh "$@" lisp
else
    scripts/setup.sh "$@"
    [[ -f $HOME/quicklisp/setup.lisp ]] || die "the Lisp libraries come from Quicklisp here." \
        "Install it in ~/quicklisp, and in a Lisp evaluate" \
        "(ql:quickload '(:cffi :bordeaux-threads :trivial-garbage :yason :fiveam))"
fi
