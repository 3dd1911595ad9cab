/* Counting the threads of this process, on Linux. */
#ifndef TENON_TESTS_THREADS_H
#define TENON_TESTS_THREADS_H

#include "check.h"

#include <dirent.h>
#include <sched.h>

static inline int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    CHECK(tasks != NULL);
    for (const struct dirent *task; (task = readdir(tasks)) != NULL;)
        count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* The library starts no worker that would have no core to run on. */
static inline int has_one_core(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) == 1;
}

#endif
