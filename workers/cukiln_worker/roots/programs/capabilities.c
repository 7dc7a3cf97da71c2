/* Empties every capability set of the supervisor before its main() runs.
 *
 * bubblewrap drops only the capabilities that its kernel headers knew when it was compiled. One
 * that was built for old systems, as conda-forge's is, leaves the newer ones in the bounding set,
 * such as CAP_BPF. They cannot be dropped beforehand, since a new user namespace starts with a
 * full set. So the executor leaves us CAP_SETPCAP, with which we drop all that the running kernel
 * has, and then we give up CAP_SETPCAP itself. */

#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((constructor)) static void drop_capabilities(void) {
    /* Under Docker the supervisor is root and needs its own. Each command drops them there. */
    if (geteuid() == 0) return;
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++) {}
    /* The kernel empties the ambient set along with these. */
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0, 0, 0}};
    if (syscall(SYS_capset, &header, none) < 0) {
        perror("capset");
        _exit(1);
    }
}
