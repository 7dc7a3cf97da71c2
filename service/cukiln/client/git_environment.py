"""The environment in which the client runs git."""

import os

# Git exports these to its hooks. If cukiln runs in a hook, they would point every git command at
# the hook's repository, also one that is meant for a submodule or another checkout.
_SET_FOR_HOOKS = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


def git_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _SET_FOR_HOOKS}
