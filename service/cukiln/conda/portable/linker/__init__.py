"""What runs before the toolchain's linker, and before `cmake --install`.

This folder is copied into the prefix and run by the prefix's own Python, which a recipe may replace
with one as old as 3.8. So it imports only itself and the standard library, and since it runs at
every link, little of that.
"""
