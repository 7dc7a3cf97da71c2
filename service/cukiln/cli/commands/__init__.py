"""One module for each command or group. Each has a Typer `app`, and a row in main.COMMANDS."""
