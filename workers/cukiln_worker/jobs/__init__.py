"""What any action runs with: its slot, workspace, sandbox, log and outputs."""
