#!/bin/bash
# ar that records no time, owner or mode. `u` is dropped: it compares the times that are left out.
case $1 in
    "") exec @REAL@ ;;
    --* | @*) exec @REAL@ -D "$@" ;;
    -*) exec @REAL@ "-D${1//[-uU]/}" "${@:2}" ;;
    *) exec @REAL@ "${1//[uU]/}D" "${@:2}" ;;
esac
