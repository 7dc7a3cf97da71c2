/* What the parts of the supervisor share. */

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* processes.c */
struct usage {
    uint64_t memory, tasks;
};
/* Of the commands' processes. `exact` is slower, and counts a shared page only once. */
struct usage measure_processes(bool exact);
/* How often the container's cgroup has struck; 0 where there is none to be seen. */
uint64_t memory_kills(void);
uint64_t refused_forks(void);
/* Whether this pid namespace was made for a supervisor. Elsewhere, killing would be a disaster. */
bool in_sandbox(void);
/* Kills and reaps every command's process, and tells whether there was any. */
bool kill_everything(void);
/* Whether shared memory, a queue or a semaphore would outlast the session. */
bool ipc_is_left(void);

/* workspace.c */
uint64_t measure_workspace(void);
/* With `unlock`, the new owner can then read and delete everything. */
void give_workspace(uid_t user, gid_t group, bool unlock);
