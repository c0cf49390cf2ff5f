// For libraries that are preloaded into a JVM, to tell the agent's calls from everyone else's.
// Define _GNU_SOURCE first.
#include <link.h>
#include <string.h>

static _Atomic unsigned long agent_start, agent_end;

static int find_agent(struct dl_phdr_info *object, size_t size, void *unused) {
    for (int i = 0; i < object->dlpi_phnum && strstr(object->dlpi_name, "libhookspot"); i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            agent_start = object->dlpi_addr + segment->p_vaddr;
            agent_end = agent_start + segment->p_memsz;
        }
    }
    return 0;
}

static int in_agent(void *caller) {
    if (!agent_end) dl_iterate_phdr(find_agent, 0);
    return (unsigned long)caller >= agent_start && (unsigned long)caller < agent_end;
}
