# The manual's samples and links. scripts/test.sh checks its table of ops, where it has MLX.

add_test(NAME docs/samples COMMAND ${TENON_TEST_PYTHON} -B samples.py
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
foreach(name checks links)
  add_test(NAME docs/${name} COMMAND ${TENON_TEST_PYTHON} -B -m unittest -v test_${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()

set(environment
  CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} TENON_LIBRARY=$<TARGET_FILE:tenon>
  TENON_TEST_BUILD=${PROJECT_BINARY_DIR} TENON_TEST_MODEL=${TENON_TEST_MODEL})
# The Lisp's own test compiles the files that these load.
set_tests_properties(docs/samples docs/checks PROPERTIES
  ENVIRONMENT "${environment}" RESOURCE_LOCK sbcl TIMEOUT 900)
