/* Preloaded into nvcc and its steps, which put the pid into temp names and module ids. */

int getpid(void) { return FIXED_PID; }
