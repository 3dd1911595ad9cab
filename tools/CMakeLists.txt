set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_executable(tenon-info info/info.cpp info/list_file.cpp)
target_link_libraries(tenon-info PRIVATE tenon::tenon)

add_subdirectory(generate)

add_custom_target(tenon-programs)
add_dependencies(tenon-programs hello tenon-info tenon-generate)

if(TENON_INSTALL)
  tenon_install_programs(tenon-info tenon-generate)
endif()
