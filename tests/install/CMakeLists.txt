# Tenon as it is installed and packed, used from outside the checkout.

if(NOT TENON_INSTALL)
  return()
endif()

set(environment
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/generate
  TENON_TEST_BUILD=${PROJECT_BINARY_DIR}
  TENON_TEST_LIBDIR=${CMAKE_INSTALL_LIBDIR}
  TENON_TEST_VERSION=${PROJECT_VERSION})

function(install_test name module)
  add_test(NAME ${name} COMMAND ${TENON_TEST_PYTHON} -B -m unittest -v ${module}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS long
    ENVIRONMENT "${environment}" SKIP_REGULAR_EXPRESSION "OK \\(skipped=" TIMEOUT 900)
endfunction()

foreach(name fetch_content not_root packages prefix)
  install_test(install/${name} test_${name})
endforeach()
set_tests_properties(install/fetch_content PROPERTIES COST 90)
# The Lisp's own test may be compiling the same libraries.
set_tests_properties(install/prefix PROPERTIES RESOURCE_LOCK sbcl)

# It reads ELF files, and glibc's loader's log.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  install_test(install/library test_library)
endif()
if(TARGET tenon-mlx)
  install_test(mlx/installed test_mlx_plugin)
  add_dependencies(mlx-tests tenon-archive)
endif()

# For the linter. test_library.py builds it against the prefix.
add_executable(install-panic EXCLUDE_FROM_ALL panic.c)
target_link_libraries(install-panic PRIVATE tenon::tenon)
