# Reads the database that `make -p` prints, and lists the files that this run's goals need and that
# a rule can make. The first line is make's folder. Each further line holds, between tabs:
#
#   height   more than that of any prerequisite
#   place    where the recipe is
#   name     as make knows the file
#   inputs   its prerequisites
#
# This is POSIX awk, since an image may have no other.

function height(file,    names, count, n, most) {
    if (!(file in heights)) {
        heights[file] = 0  # Ends a cycle.
        count = split(inputs[file], names, " ")
        for (n = 1; n <= count; n++)
            if (height(names[n]) > most) most = heights[names[n]]
        heights[file] = most + 1
    }
    return heights[file]
}

# As in `echo "Run the download script"; exit 1`.
function only_complains(text,    commands, count, n) {
    if (!runs(text, "exit|false") && text !~ /\$[({]error /) return 0
    gsub(/[12]?>&[12]/, "", text)
    if (text ~ /[>`]|[^|]\|[^|]|\$[({](file|shell) /) return 0
    gsub(/"[^"]*"|\$\((error|warning|info) [^\n]*/, "", text)
    count = split(text, commands, /[\n;&|]/)
    for (n = 1; n <= count; n++)
        if (commands[n] !~ /^[ \t@+-]*((echo|printf|exit|true|false|:)([ \t].*)?)?$/) return 0
    return 1
}

function runs(text, programs) {
    return text ~ ("(^|[ \t\n;@/-])(" programs ")([ \t\n;]|$)")
}

# The shipped file holds its user's choices, which the rule would replace with defaults.
function is_settings(text,    copies, named) {
    copies = runs(text, "cp") || text ~ /\$[({]CP[)}]/
    named = text " " inputs[name] " "
    if (copies && named ~ /[._-](def|defaults?|dist|example|sample|template)[. \t\n]/) return 1
    if (!index(makefiles, " " name " ")) return 0
    return runs(text, "configure") || (copies && (inputs[name] == "" || named ~ /\.in[ \t\n]/))
}

# A release holds what autotools wrote so that its users need not have the very same versions.
function is_autotools(text) {
    return text ~ /\$[({](ACLOCAL|AUTOCONF|AUTOHEADER|AUTOMAKE)[)}]/ ||
        runs(text, "config\\.status|aclocal|autoconf|autoheader|automake|autoreconf")
}

function end_entry(    is_catch_all) {
    # These match files that nobody meant them for, such as the script `run` beside `run.sh`.
    # `%: %.o` even matches the source k.cu, where the project makes k.cu.o of it.
    is_catch_all = place == "built-in" ? name !~ /\.[^.\/]+$/ || stem == name : \
        (is_implicit && stem == name && inputs[name] == "")
    if (place != "" && !is_left && !is_catch_all && !only_complains(recipe) &&
        !is_settings(recipe) && !is_autotools(recipe)) {
        found[++total] = name
        places[total] = place
    }
    name = rule = place = recipe = stem = ""
    is_left = is_implicit = 0
}

# A recipe that was defined in a variable may hold blank lines, but each begins with a tab.
in_files && $0 == "" { end_entry(); next }
place != "" { recipe = recipe substr($0, 2) "\n"; next }

/^CUKILN_FOLDER := / && !in_files { folder = substr($0, index($0, "= ") + 2) }
/^MAKEFILE_LIST :?= / && !in_files { makefiles = substr($0, index($0, "=") + 1) " " }
/^# Files$/ { in_files = 1 }
/^# files hash-table stats/ { in_files = 0 }
!in_files { next }

# The target's own variables come first, so its rule is the last line before the remarks.
/^[^#]/ { rule = $0 }
/^#  [A-Z]/ && name == "" && match(rule, /::?( |$)/) {
    name = substr(rule, 1, RSTART - 1)
    needed = substr(rule, RSTART + RLENGTH)
    sub(/(^| )\|( .*)?$/, "", needed)
    if (needed != "") inputs[name] = (inputs[name] == "" ? "" : inputs[name] " ") needed
    # make runs such a rule in any case.
    if (needed == "" && substr(rule, RSTART, 2) == "::") is_left = 1
}
/^# Not a target|^#  Phony target|^#  Modification time never checked/ { is_left = 1 }
/^#  Implicit rule search has been done/ { is_implicit = 1 }
/^#  Implicit\/static pattern stem: / { stem = substr($0, 35, length($0) - 35) }
/^#  (recipe|commands) to execute / {
    place = $0
    sub(/^[^(]*\((from .)?/, "", place)
    sub(/\):$/, "", place)
    sub(/., line /, ":", place)
}

END {
    print folder
    for (n = 1; n <= total; n++) {
        name = found[n]
        printf "%d\t%s\t%s\t%s\n", height(name), places[n], name, inputs[name]
    }
}
