"""Times edits to a real CMake project: python -m benchmarks.edits"""
