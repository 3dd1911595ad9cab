set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_executable(hello hello.c)
target_link_libraries(hello PRIVATE tenon::tenon)

add_executable(pagerank pagerank.c)
target_link_libraries(pagerank PRIVATE tenon::tenon)

add_executable(orbits orbits.cpp)
target_link_libraries(orbits PRIVATE tenon::tenon)
