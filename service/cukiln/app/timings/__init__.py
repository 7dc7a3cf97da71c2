"""What a build's benchmarks measured: gathered from its trials, judged, and served."""
