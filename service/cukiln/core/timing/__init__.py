"""Turns the times of kernels into verdicts: samples, their pairing, and the statistics."""
