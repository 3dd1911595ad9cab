/* Assertions for the C tests. A test prints nothing unless it fails. */
#ifndef TENON_TESTS_CHECK_H
#define TENON_TESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, ""))
#define OK(call)                                                                                   \
    ((call) == TENON_OK ? (void)0 : fail(__FILE__, __LINE__, #call, tenon_last_error()))

__attribute__((noreturn)) static inline void fail(const char *file, int line, const char *what,
                                                  const char *detail) {
    fprintf(stderr, "%s:%d: failed: %s %s\n", file, line, what, detail);
    exit(1);
}

#endif
