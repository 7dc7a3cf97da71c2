"""Plans the steps that publish the toolchain's libraries beside the files that need them."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence

from cukiln.core.actions.action import Action
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.request import Request
from cukiln.core.sandbox import LOADER, OUTPUTS, TOOLCHAIN
from cukiln.core.sources.tree import Tree
from cukiln.core.states import StepRole
from cukiln.core.toolchains.baseline import RUNTIMES

GATHERING_STEP = "libraries"
GATHERED = f"{OUTPUTS}/lib"

_FILE_NAME = re.compile(r"[\w.+-]{1,200}", re.ASCII)
# The sandbox's own loader says what a name means, and what that needs in turn. A library may also
# open parts of itself as it runs: those are its neighbours of a longer name that it mentions.
_GATHER = f"""\
set -e
mkdir {GATHERED}
while [ $# -gt 0 ]; do
  found=$(LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD=$1 {LOADER} /lib64/libdl.so.2) || true
  shift
  while read -r name arrow path rest; do
    case $path in {TOOLCHAIN}/*) [ ! -e "{GATHERED}/$name" ] || continue ;; *) continue ;; esac
    cp -L "$path" "{GATHERED}/$name"
    for part in "${{path%%.so*}}"[-_]*.so*; do
      soname=$(readelf -d "$part" 2>/dev/null | sed -n 's/.*(SONAME).*\\[\\(.*\\)\\]/\\1/p')
      if [ -n "$soname" ] && grep -qF "${{soname%%.so*}}" "$path"; then set -- "$@" "$soname"; fi
    done
  done <<< "$found"
done
"""


def plan_gathering(request: Request, names: Iterable[str]) -> Plan:
    """Copies out those that the toolchain has, with all that they need."""
    plan, asked = Plan(), {*RUNTIMES, *filter(_FILE_NAME.fullmatch, names)}
    action = Action(
        kind="link",
        toolchain=request.toolchain,
        sandbox=request.sandbox,
        tree=plan.keep_tree(Tree()),
        argv=("bash", "-c", _GATHER, "gather", *sorted(asked)),
        outputs=(GATHERED,),
    )
    plan.add(Step(name=GATHERING_STEP, variant="", action=action, role=StepRole.LIBRARIES))
    return plan


def plan_publishing(gathering: Action, wanted: Mapping[str, Sequence[str]]) -> Plan:
    """`wanted` holds the libraries' names by folder. Each step reuses the gathering's result.

    Some are as large as a gigabyte, so a variant has each once, and links to it.
    """
    plan, first = Plan(), dict[tuple[str, str], str]()
    for folder, names in wanted.items():
        variant = folder.partition("/")[0]
        homes = {name: first.setdefault((variant, name), folder) for name in names}
        step = Step(
            name=f"{GATHERING_STEP}:{folder}",
            variant=variant,
            action=gathering,
            artifacts={f"{GATHERED}/{name}": f"{folder}/{name}" for name in names},
            links={
                f"{GATHERED}/{name}": posixpath.relpath(f"/{home}/{name}", f"/{folder}")
                for name, home in homes.items()
                if home != folder
            },
            role=StepRole.LIBRARIES,
        )
        plan.add(step)
    return plan
