"""These run in the sandbox, in the wheel's own Python, which may be as old as 3.9.

A stored wheel must rebuild to its bytes, so a change to those needs a new version of the sandbox.
"""
