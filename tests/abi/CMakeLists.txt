# What release 1.0 promised: docs/compatibility.md. Nothing in 1.0/ may be edited.

# c/exports checks that the library has each function of the header.
add_test(NAME abi/baseline
  COMMAND ${TENON_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/baseline.py check)
# It uses the files that lisp/sbcl compiles.
set_tests_properties(abi/baseline PROPERTIES
  RESOURCE_LOCK sbcl ENVIRONMENT TENON_LIBRARY=$<TARGET_FILE:tenon>)
add_test(NAME abi/edited-headers COMMAND ${TENON_TEST_PYTHON} -B -m unittest -v test_baseline
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

# The C program has the 1.0 header beside it. The C++ one takes today's headers.
add_executable(abi-c 1.0/program.c)
add_executable(abi-cpp 1.0/program.cpp)
foreach(language c cpp)
  target_link_libraries(abi-${language} PRIVATE tenon::tenon m)
  target_compile_options(abi-${language} PRIVATE -O0)
  output_test(abi/frozen-${language} abi-${language} "passed\n")
endforeach()
