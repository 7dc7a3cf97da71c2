"""Says what a rebuild showed."""

from collections.abc import Sequence

from cukiln.cli import terminal
from cukiln.client.verifying import Difference as Recorded
from cukiln.client.verifying import Verification
from cukiln.core import wording
from cukiln.proof.outcomes import Difference, Outcome

DIFFERENCES_LISTED = 40


def print_differences(differences: Sequence[Difference | Recorded], total: int) -> None:
    listed = differences[:DIFFERENCES_LISTED]
    for difference in listed:
        terminal.say(terminal.one_line(difference.path))
        for line in difference.explanation:
            terminal.say(f"  {terminal.one_line(line)}")
    if total > len(listed):
        terminal.say(f"… and {total - len(listed):,} more; see --json.")


def sentence(outcome: str | None, build_id: str, rebuild: str, total: int, differing: int) -> str:
    artifacts = wording.count(max(total, differing), "artifact")
    if outcome == Outcome.REPRODUCED:
        return f"Build {build_id} reproduced: {artifacts}, byte for byte."
    if outcome == Outcome.DIFFERS:
        return f"Build {build_id} differs from its rebuild in {differing:,} of {artifacts}."
    return f"Could not build {build_id} again, so nothing was compared: `cukiln logs {rebuild}`."


def where_rebuilt(report: Verification) -> str:
    before, after = report.original_on, report.rebuilt_on

    def told(kind: str, old: Sequence[str], new: Sequence[str]) -> str:
        if not old:
            relation = "the"
        elif set(new).isdisjoint(old):
            relation = "another"
        else:
            relation = "the same" if set(new) <= set(old) else "in part the same"
        return f"{relation} {kind} ({', '.join(new)})"

    return (
        "Rebuilt with no cache, in another folder and with other process ids, on "
        f"{told('worker process', before.workers, after.workers)} and "
        f"{told('executor', before.executors, after.executors)}."
    )
