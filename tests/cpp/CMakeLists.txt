find_package(doctest REQUIRED)

add_executable(cpp-tests main.cpp files.cpp library.cpp ops.cpp scheduler.cpp tensor.cpp)
target_link_libraries(cpp-tests PRIVATE tenon::tenon doctest::doctest)
target_compile_definitions(cpp-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
# Optimising hundreds of assertions takes far longer than running them.
target_compile_options(cpp-tests PRIVATE -O0)
add_test(NAME cpp/binding COMMAND cpp-tests)

add_test(NAME cpp/coverage COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/coverage.cmake)

# The manual's sample, compiled from the page itself.
set(manual ${PROJECT_SOURCE_DIR}/docs/cpp.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} page)
string(REGEX MATCH "```cpp\n([^`]*)```[^`]*```text\n([^`]*)```" found "${page}")
set(expected "${CMAKE_MATCH_2}")
file(CONFIGURE OUTPUT manual.cpp CONTENT "${CMAKE_MATCH_1}" @ONLY)
add_executable(cpp-manual ${CMAKE_CURRENT_BINARY_DIR}/manual.cpp)
target_link_libraries(cpp-manual PRIVATE tenon::tenon)
output_test(cpp/manual cpp-manual "${expected}")
