# The Lisp tests. There is nothing to build: each Lisp compiles the systems as it runs them.

foreach(lisp sbcl ecl)
  add_test(NAME lisp/${lisp} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scripts/lisp.sh ${lisp}
                                     ${CMAKE_CURRENT_SOURCE_DIR}/scripts/test.lisp)
  # COST starts these, the longest tests, first.
  set_tests_properties(lisp/${lisp} PROPERTIES COST 100 TIMEOUT 900
    RESOURCE_LOCK ${lisp} ENVIRONMENT
    "TENON_LIBRARY=$<TARGET_FILE:tenon>;TENON_TEST_MODEL=${TENON_TEST_MODEL}")
endforeach()
set_tests_properties(lisp/ecl PROPERTIES LABELS long)
