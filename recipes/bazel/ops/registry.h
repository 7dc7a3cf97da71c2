#pragma once

// Applies an op in place to `count` floats on the GPU.
using Launch = void (*)(float* values, int count);

struct Op {
    Op(const char* name, Launch launch);

    const char* name;
    Launch launch;
    const Op* next;
};

// Null if the library was built without that op.
extern "C" Launch find_op(const char* name);
