#include "backends.h"

int main() { print_backends(); }
