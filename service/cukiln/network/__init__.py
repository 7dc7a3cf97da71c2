"""How every connection to another machine is made: its proxy, its trust, and its retries."""
