"""What runs on a user's own machine with a worker's parts: `cukiln shell` and `compile-commands`.

It reads from the service over REST, and writes nothing back.
"""
