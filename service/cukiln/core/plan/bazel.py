"""The command that drives Bazel, with no server, no sandbox of its own and no network."""

import posixpath

from cukiln.core import sandbox
from cukiln.core.plan.bazel_stand_ins import STAND_INS
from cukiln.core.plan.scripts import DriverInputs, Script
from cukiln.core.plan.steps import Plan
from cukiln.core.problems import RefusedError, suggest
from cukiln.core.recipe.build_systems import Bazel
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.arch_spelling import spell

HOME = ".cukiln-bazel"
"""In the sources, so that one tree holds all that a compile reads."""

_LAUNCHER = f"""\
set -e
bazel=bazel
if command -v bazel-real > /dev/null; then
    # conda's Bazel works only from the files that it comes with, which find their libraries by a
    # relative path and count as corrupt unless they are dated far ahead.
    bazel=bazel-real
    mkdir -p /tmp/bazel/share/bazel
    ln -s {sandbox.TOOLCHAIN}/lib /tmp/bazel/lib
    cp -r --no-preserve=ownership {sandbox.TOOLCHAIN}/share/bazel/install /tmp/bazel/share/bazel
    chmod -R u+w /tmp/bazel/share
    find /tmp/bazel/share -type f -exec touch -d 2100-01-01 {{}} +
fi
printf '\\n{HOME}\\n' >> .bazelignore
exec $bazel --batch --nohome_rc --nosystem_rc --host_jvm_args=-XX:TieredStopAtLevel=1 \\
    --output_user_root=/tmp/bazel/share/bazel --output_base={sandbox.SOURCES}/{HOME}/base \\
    build --jobs="$MAX_JOBS" --local_cpu_resources="$MAX_JOBS" "$@"
"""
# The numbered paths of Bazel's own sandbox would reach line info.
_BUILD = ("--spawn_strategy=local", "--color=no", "--curses=no", "--verbose_failures")


def bazel_script(plan: Plan, table: Bazel, inputs: DriverInputs, tree: Tree) -> Script:
    environment = {}
    if inputs.archs:
        environment["TF_CUDA_COMPUTE_CAPABILITIES"] = spell(inputs.archs, "sm", ",")
    # Bazel clears the environment of its actions.
    passed = {*sandbox.ENVIRONMENT, *inputs.environment, *environment} - {"TMPDIR"}
    options = [*_BUILD, *(f"--action_env={name}" for name in sorted(passed))]
    if "downloads" in tree.folders:
        options.append(f"--distdir={sandbox.SOURCES}/downloads")
    added = {f"{HOME}/build": plan.keep_file(_LAUNCHER)}
    for name, files in STAND_INS.items():
        if not any(name in word for word in (*tree, *table.options, *table.own_repositories)):
            added |= {f"{HOME}/{name}/{path}": plan.keep_file(text) for path, text in files.items()}
            options.append(f"--override_repository={name}={sandbox.SOURCES}/{HOME}/{name}")
    for flag, config in table.configs.items():
        if flag not in inputs.flags:
            cause = f"`configs` in [bazel] names {flag}, which is not a flag of the recipe."
            raise RefusedError("bad-recipe", cause, suggest(flag, inputs.flags))
        if (value := inputs.flags[flag]) is not False:
            options.append(f"--config={config.replace('{value}', str(value))}")
    for name, value in inputs.variables.items():
        options.append(f"--define={name}={str(value).lower() if type(value) is bool else value}")
    argv = ("sh", f"{sandbox.SOURCES}/{HOME}/build", *options, *table.options, "--", *table.targets)
    # What an earlier run on someone's own machine left would be in the way of Bazel's links.
    old = [posixpath.normpath(f"{inputs.folder}/bazel-{name}") for name in ("bin", "out")]
    tree = tree.where(lambda path: not f"{path}/".startswith((f"{old[0]}/", f"{old[1]}/")))
    return Script(argv, tree.overlaid(added), inputs.folder, environment)
