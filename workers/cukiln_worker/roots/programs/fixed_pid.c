/* What the sandbox's version 1 preloads in place of steady.c: a constant pid, and no more. */

int getpid(void) { return FIXED_PID; }
