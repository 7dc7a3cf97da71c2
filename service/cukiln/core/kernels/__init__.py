"""The rules of the kernel report: its rows, the comparison of two, and the gates."""
