"""`cukiln show`."""

import shlex
from typing import Annotated

import typer

from cukiln.cli import options, summary, terminal
from cukiln.cli.problem_printer import ProblemPrinter
from cukiln.client import Step, connect
from cukiln.client.layout import placed_artifacts
from cukiln.core import wording
from cukiln.core.states import StepState

app = typer.Typer()


@app.command()
def show(
    build_id: options.BuildId,
    state: Annotated[
        StepState | None, typer.Option(help="List only the steps in this state.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show a build's request, steps and artifacts."""
    with connect(terminal.note) as client:
        build = client.build(build_id)
        steps = list(client.steps(build.id, state))
        if as_json:
            terminal.print_json({**build.raw, "steps": [step.raw for step in steps]})
            return
        terminal.say(f"{summary.outcome(build)}\n{build.url}\n")
        summary.print_request(build)
        if verified := build.raw.get("verification"):
            terminal.say(f"\nVerified: {verified['outcome']} (rebuild {verified['rebuild']})")
        summary.print_builds(build)
        for step in steps:
            _print_step(step)
        terminal.say()
        summary.print_artifacts(list(placed_artifacts(client, build)), None)
        ProblemPrinter().print_new(build)


def _print_step(step: Step) -> None:
    facts = [step.state]
    if step.exit_status:
        facts.append(f"exit status {step.exit_status}")
    if step.reuse:
        facts.append(f"reused ({step.reuse})")
    elif step.seconds is not None:
        facts.append(wording.duration(step.seconds))
    if step.peak_memory:
        facts.append(wording.size(step.peak_memory))
    if step.worker:
        facts.append(f"{step.executor} on {step.worker}" if step.executor else step.worker)
    settings = [f"{name}={shlex.quote(value)}" for name, value in step.environment.items()]
    command = " ".join([f"cd {shlex.quote(step.folder)} &&", *settings, shlex.join(step.command)])
    terminal.say(f"\n{terminal.one_line(step.name)}: {', '.join(facts)}")
    if step.why:
        terminal.say(f"  why: {step.why}")
    if step.plain:
        label = "plain nvcc" if step.kind == "compile" else "ran plainly"
        terminal.say(f"  {label}: {step.plain}")
    if step.shortcuts:
        terminal.say(f"  shortcuts: {', '.join(step.shortcuts)}")
    if step.on_likeness:
        terminal.say("  draft: taken on likeness, so its bytes may not be nvcc's")
    if step.replay_fault:
        terminal.say(f"  nvcc ran it whole, as cukiln's replay failed: {step.replay_fault}")
    terminal.say(f"  $ {command}")
