"""Opens a step's sandbox on this machine, in a workspace that is thrown away afterwards."""

import math
import os
import shlex
import signal
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cukiln.core.actions.action import Action
from cukiln.core.drivers.reach import LAUNCHERS
from cukiln.core.problems import RefusedError
from cukiln.core.sandbox_versions import VERSIONS
from cukiln.core.states import StepState
from cukiln.core.toolchains.lock import Lock
from cukiln.protocol.workstation import ARTIFACTS, StepSandbox
from cukiln.settings import Settings
from cukiln_worker.driver.call_socket import SHIM_SOURCE
from cukiln_worker.driver.environment import driver_environment
from cukiln_worker.driver.products import age_old_binaries
from cukiln_worker.executors.base import EXECUTOR_FOR, Command, Executor
from cukiln_worker.executors.choose import choose_executor
from cukiln_worker.jobs.results import limit_problem
from cukiln_worker.jobs.shipped import distrust_shipped_files
from cukiln_worker.jobs.workspace import Workspace
from cukiln_worker.jobs.workspaces import Workspaces
from cukiln_worker.roots.gpus import Gpu
from cukiln_worker.roots.host import is_this_host
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.python_environment import pythons_root
from cukiln_worker.test_runner.gpu_pool import visible_gpus
from cukiln_worker.workstation.layout import checked_tree, lay_over
from cukiln_worker.workstation.machine import Machine
from cukiln_worker.workstation.terminal import is_interactive, run_attached

_STARTUP = "/tmp/.cukiln-bashrc"
_LONGEST_SHOWN = 4000


def open_shell(
    machine: Machine,
    described: StepSandbox,
    argv: Sequence[str],
    *,
    wants_gpu: bool,
    on_ready: Callable[[], None],
) -> int:
    """Returns the exit status. `on_ready` is called once nothing more is needed of the service."""
    action, lock = Action.model_validate(described.action), described.toolchain
    if action.sandbox not in VERSIONS:
        cause = f"The build uses sandbox version {action.sandbox}, which this cukiln cannot run."
        raise RefusedError("newer-service", cause, "Install the service's version of cukiln.")
    gpu, settings = _first_gpu() if wants_gpu else None, machine.settings
    name = f"shell-{socket.gethostname()}-{os.getpid()}"
    with (
        closing(Workspaces(settings.home / "work", name)) as workspaces,
        closing(_executor(settings, lock)) as executor,
        workspaces.borrow() as workspace,
    ):
        toolchain = _toolchain(machine, action, lock, executor)
        _lay_out(machine, described, action, workspace)
        on_ready()
        for line in _introduction(described, gpu):
            machine.tell(line)
        command = _command(described, action, argv, workspace.root, settings.jobs)
        limits, stop = replace(settings.limits, seconds=math.inf), threading.Event()
        signals = _stopping_at_signals(stop)
        with executor.session(toolchain, workspace.root, limits, stop, gpu) as session:
            ended = run_attached(session, command, workspace.root, stop)
    if ended.stopped and not signals:
        problem = limit_problem(limits, ended.stopped)
        machine.tell(f"The shell was stopped. {problem.message} {problem.remedy}")
    return 128 + signals[0] if signals else ended.status


def _first_gpu() -> Gpu:
    if gpus := visible_gpus():
        return gpus[0]
    remedy = "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or leave --gpu out."
    raise RefusedError("no-gpu", "No GPU is visible on this machine.", remedy)


def _executor(settings: Settings, lock: Lock) -> Executor:
    needed = EXECUTOR_FOR.get(lock.kind, settings.executor)
    return choose_executor(settings.model_copy(update={"executor": needed}))


def _toolchain(
    machine: Machine, action: Action, lock: Lock, executor: Executor
) -> InstalledToolchain:
    if lock.kind == "host" and not is_this_host(lock.identity):
        raise RefusedError(
            "host-toolchain-differs",
            f"The build used its worker's toolkit (nvcc {lock.nvcc}), which this machine lacks.",
            "Run this on that machine, or build with a pinned toolchain, such as cuda-13.0.",
        )
    # With no worker to ask, a driver's nvcc and ccache run each call in place.
    as_driver = (SHIM_SOURCE, LAUNCHERS) if action.kind == "driver" else (None, {})
    root = pythons_root(machine.settings, executor.name)
    toolchain = machine.install(action, lock, root, *as_driver)
    executor.prepare(toolchain, machine.tell)
    return toolchain


def _lay_out(
    machine: Machine, described: StepSandbox, action: Action, workspace: Workspace
) -> None:
    tree = checked_tree(described.sources)
    machine.files.prefetch(described.blobs)
    workspace.reset(tree, machine.files, action.parted)
    if action.kind == "driver":
        age_old_binaries(workspace.root / "src", tree, action)
    if action.kind in ("driver", "generate"):
        distrust_shipped_files(workspace.root, tree, action)
    lay_over(workspace.root, described.removed, described.written, machine.files)


def _introduction(described: StepSandbox, gpu: Gpu | None) -> list[str]:
    state = str(described.state)
    if described.state == StepState.FAILED and described.exit_status:
        state += f" with status {described.exit_status}"
    command = shlex.join(described.command)
    shown = command if len(command) <= _LONGEST_SHOWN else f"{command[:_LONGEST_SHOWN]} ..."
    lines = [
        f"Step {described.step} of build {described.build} ({state}), in {described.folder}:",
        f"  $ {shown}",
        *described.notes,
    ]
    lines += (
        [f"The build's artifacts are in {ARTIFACTS}."] if ARTIFACTS in described.written else []
    )
    return lines + ([f"The GPU is this machine's {gpu.name}."] if gpu else [])


def _command(
    described: StepSandbox, action: Action, argv: Sequence[str], workspace: Path, jobs: int
) -> Command:
    environment = (
        driver_environment(action, jobs) if action.kind == "driver" else action.environment
    )
    if is_interactive():
        environment = {"TERM": os.environ.get("TERM", "dumb")} | environment
    if argv:
        return Command(argv, action.folder, environment)
    startup = (
        "PS1='cukiln:\\w\\$ '\nunset HISTFILE\n"
        f"history -s -- {shlex.quote(shlex.join(described.command))}\n"
        "echo 'The Up key recalls that command. Changes are thrown away at `exit`.'\n"
    )
    with (workspace / _STARTUP[1:]).open("x") as file:
        file.write(startup)
    return Command(["bash", "--rcfile", _STARTUP], action.folder, environment)


def _stopping_at_signals(stop: threading.Event) -> list[int]:
    """The list gets each signal that comes."""
    received: list[int] = []

    def on_signal(number: int, _: object) -> None:
        received.append(number)
        stop.set()

    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return received
