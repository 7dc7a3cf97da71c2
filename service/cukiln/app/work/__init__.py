"""Which worker gets which run, and what happens when one is lost."""
