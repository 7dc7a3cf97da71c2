# Runs a program for gcc's driver. The compiler proper gets a seed in place of a random one.
#
# `ld -r` breaks LTO objects that share a seed, and neither a source's name nor an object's is
# unique in a build. So the seed covers the folder, the output's name and the source's bytes.

# This script has taken the place of the project's own -wrapper, which no spec can test for.
run() {
    while IFS= read -r -d '' cukiln_word; do
        [[ $cukiln_word != -wrapper ]] || IFS=, read -r -d '' -a cukiln_own
    done </proc/$PPID/cmdline
    exec "${cukiln_own[@]}" "$@"
}

case ${1##*/} in
    cc1 | cc1plus | f951) [[ " $* " != *" -E "* ]] || run "$@" ;;
    # Of links, only a partial one writes LTO sections again, and one with coverage writes notes.
    lto1) [[ $COLLECT_GCC_OPTIONS =~ (-flinker-output=rel|coverage)\' ]] || run "$@" ;;
    *) run "$@" ;;
esac

identity() {
    pwd -P
    previous=
    for word in "${@:2}"; do
        case $previous in
            -dumpdir | -auxbase*) echo "$word" ;;
            # In a link, this is a temp name.
            -dumpbase) [[ $1 == */lto1 ]] || echo "$word" ;;
            -o | -M[DFQT] | -MMD | -dumpbase-ext) ;;
            *) [[ $word == -* || ! -f $word ]] || /usr/bin/md5sum <"$word" ;;
        esac
        previous=$word
    done
}

run "$@" "-frandom-seed=$(seed=$(identity "$@" | /usr/bin/md5sum) && echo "0x${seed::15}")"
