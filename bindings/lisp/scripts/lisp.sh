#!/usr/bin/env bash
# Starts a Lisp that can find the systems of bindings/lisp.
#
#   lisp.sh sbcl|ecl FILE     loads FILE and exits, with a status other than 0 after an error
#   lisp.sh sbcl|ecl          a REPL with tenon loaded
set -euo pipefail

lisp=${1:-}
setup=$(cd "$(dirname "$0")/.." && pwd)/setup.lisp
load='(let ((*compile-verbose* nil) (*load-verbose* nil)) (asdf:load-system "tenon"))'

case $lisp-$# in
sbcl-1) exec sbcl --load "$setup" --eval "$load" ;;
ecl-1) exec ecl --load "$setup" --eval "$load" ;;
sbcl-2)
    exec sbcl --noinform --non-interactive --no-userinit --eval '(setf *compile-verbose* nil)' \
        --load "$setup" --load "$2"
    ;;
ecl-2)
    exec ecl --norc --eval '(setf *compile-verbose* nil *load-verbose* nil)' --load "$setup" \
        --shell "$2" </dev/null
    ;;
*)
    echo "usage: $0 sbcl|ecl [FILE]" >&2
    exit 2
    ;;
esac
