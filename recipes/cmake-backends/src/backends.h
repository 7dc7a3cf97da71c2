#pragma once

// A static one of these announces a backend, with the figure that it was built for.
struct Backend {
    Backend(const char* name, long figure);
};

extern "C" void print_backends();
