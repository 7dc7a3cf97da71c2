"""A recipe's flags: their rules, and the variants that a request makes of them."""
