"""The three levels of cache, and what is remembered about past runs."""
