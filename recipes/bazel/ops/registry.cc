#include "ops/registry.h"

#include <cstring>

static const Op* first;

Op::Op(const char* name, Launch launch) : name(name), launch(launch), next(first) { first = this; }

Launch find_op(const char* name) {
    for (const Op* op = first; op; op = op->next)
        if (std::strcmp(op->name, name) == 0) return op->launch;
    return nullptr;
}
