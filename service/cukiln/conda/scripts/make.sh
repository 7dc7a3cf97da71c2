# Stands in for make, so that a file that came with the sources never counts as up to date.
#
# make first prints its rules in a run that executes no recipe. Each shipped file that a rule makes
# is then dated before its prerequisites, which keeps $? and every kind of rule working. One with
# no prerequisites gets one, through MAKEFILES. It stays: a Makefile may list its folder.
#
# remaking.py puts the cukiln_ settings first. A variable of this shell would overwrite one of that
# name in make's environment, so all have that prefix but those in its subshells.

# $(MAKE) is this name, and make runs it again after it has remade a makefile.
cukiln_name=${0##*/}
[[ $(type -P "$cukiln_name") -ef $0 ]] || cukiln_name=$0

# bash corrects PWD, but after `make -C` a Makefile may count on the folder that it names.
while IFS= read -r -d '' cukiln_entry; do
    [[ $cukiln_entry != PWD=* ]] || PWD=${cukiln_entry#PWD=}
done 2>/dev/null </proc/$$/environ

# What was added for the calling make is not meant for this one.
if [[ ${CUKILN_SURVEY+set} ]]; then
    MAKEFLAGS=$CUKILN_SURVEY
    unset CUKILN_SURVEY MFLAGS
fi
if [[ $MAKEFILES == "$cukiln_notes"-* ]]; then
    MAKEFILES=${MAKEFILES#*.mk}
    MAKEFILES=${MAKEFILES# }
    [[ $MAKEFILES ]] || unset MAKEFILES
fi

# A pipe can be read only once. A makefile that is remade with a shipped date would restart for ever.
if [[ ! -d $cukiln_notes || $* == */fd/* || ${MAKE_RESTARTS#-} -gt 8 ]]; then
    exec -a "$cukiln_name" "$cukiln_real" "$@"
fi

# Even in a dry run, make executes recursive recipes and those of included makefiles. With -t it
# does not expand the others, so their $(shell) and $(error) do nothing.
rules() {
    CUKILN_SURVEY=$MAKEFLAGS LC_ALL=C exec -a "$cukiln_name" "$cukiln_real" -ntkp \
        --eval='CUKILN_FOLDER := $(CURDIR)' \
        --eval='%: override SHELL = /bin/true' --eval='%: override .SHELLFLAGS = -c :' "$@" \
        </dev/null 2>/dev/null
}

is_shipped() {
    [[ -f $1 && ! -L $1 && $1 -nt $cukiln_notes/oldest && ! $1 -nt $cukiln_notes/newest ]] &&
        path=$(/usr/bin/realpath -- "$1") && [[ $path == "$cukiln_sources"/* ]]
}

is_kept() {
    [[ -d $cukiln_notes/kept ]] && is_shipped "$1" && [[ -f $cukiln_notes/kept$path ]]
}

# Dates the files back, and prints the assignments that say what else is to be done.
survey() (
    set -f
    read -r folder && cd -- "$folder" 2>/dev/null || exit
    while IFS=$'\t' read -r height place name inputs; do
        is_shipped "$name" || continue
        if [[ -f $cukiln_notes/kept$path ]]; then
            printf 'cukiln_kept+=(-o %q)\n' "$name"
            continue
        fi
        printf 'cukiln_paths[%q]=%q\n' "$name" "$path"
        date=$(/usr/bin/stat -c %.9Y "$path")
        printf 'cukiln_dates[%q]=%s\n' "$path" "$date"
        /usr/bin/touch -d "@$((cukiln_remade - height))" "$path"
        # A binary was dated back before the build began, and no failure may keep an old one.
        if [[ ! $inputs || ${date%.*} -ge $cukiln_epoch ]]; then
            printf "$cukiln_notice\n" "$name" "$folder" "$place${inputs:+$cukiln_has_inputs}" >&2
        fi
        for input in $inputs; do
            is_kept "$input" || continue 2
        done
        name=${name//\$/\$\$}
        for sign in ' ' '#' : %; do name=${name//"$sign"/\\$sign}; done
        printf 'cukiln_forced+=(%q)\n' "$name"
    done
)

# make takes an up-to-date target from a folder of VPATH, but writes a new one under its own name.
# The old copy could then still be the one that a compiler finds.
remove_those_found_by_vpath() (
    declare -A listed=()
    while IFS=$'\t' read -r _ _ name _; do [[ ! $name ]] || listed[$name]=1; done
    for name in "${!cukiln_paths[@]}"; do
        rest=$name
        while [[ ! ${listed[$rest]} && $rest == */?* ]]; do rest=${rest#*/}; done
        [[ $rest == "$name" || ! ${listed[$rest]} ]] || /bin/rm -f -- "${cukiln_paths[$name]}"
    done
)

declare -A cukiln_dates=() cukiln_paths=()
cukiln_kept=() cukiln_forced=()
eval "$(rules "$@" | LC_ALL=C /usr/bin/awk "$cukiln_reader" | survey)"
set -- "${cukiln_kept[@]}" "$@"
((${#cukiln_dates[@]})) || exec -a "$cukiln_name" "$cukiln_real" "$@"
if [[ ${!cukiln_paths[*]} == */* ]]; then
    rules "$@" | LC_ALL=C /usr/bin/awk "$cukiln_reader" | remove_those_found_by_vpath
fi

if ((${#cukiln_forced[@]})); then
    cukiln_file=$cukiln_notes-$$.mk
    # Unlike a plain prerequisite, an extra one stays out of $^. It needs make 4.3.
    /bin/cat >"$cukiln_file" <<END
MAKEFILE_LIST := \$(filter-out $cukiln_file,\$(MAKEFILE_LIST))
$cukiln_file: ;
ifneq (\$(filter extra-prereqs,\$(.FEATURES)),)
${cukiln_forced[*]}: .EXTRA_PREREQS = $cukiln_file
else
${cukiln_forced[*]}: $cukiln_file
endif
END
    export MAKEFILES=$cukiln_file${MAKEFILES:+ $MAKEFILES}
fi
(exec -a "$cukiln_name" "$cukiln_real" "$@")
cukiln_status=$?

# A file that no recipe wrote must not pass for a product, by a date that has changed.
for cukiln_file in "${!cukiln_dates[@]}"; do
    if [[ -f $cukiln_file && $cukiln_file -ot $cukiln_notes/remade ]]; then
        /usr/bin/touch -d "@${cukiln_dates[$cukiln_file]}" "$cukiln_file"
    fi
done
exit $cukiln_status
