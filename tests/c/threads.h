/* Counting the threads of this process, on Linux. */
#ifndef TENON_TESTS_THREADS_H
#define TENON_TESTS_THREADS_H

#include "check.h"

#include <dirent.h>

static inline int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    CHECK(tasks != NULL);
    for (const struct dirent *task; (task = readdir(tasks)) != NULL;)
        count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

#endif
