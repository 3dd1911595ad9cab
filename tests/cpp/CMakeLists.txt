find_package(doctest REQUIRED)

add_executable(cpp-tests main.cpp files.cpp jit.cpp library.cpp ops.cpp scheduler.cpp
  tensor.cpp temporaries.cpp)
target_link_libraries(cpp-tests PRIVATE tenon::tenon doctest::doctest Threads::Threads)
target_compile_definitions(cpp-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
# Optimising hundreds of assertions takes far longer than running them.
target_compile_options(cpp-tests PRIVATE -O0)
add_test(NAME cpp/binding COMMAND cpp-tests)

add_test(NAME cpp/coverage COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/coverage.cmake)
