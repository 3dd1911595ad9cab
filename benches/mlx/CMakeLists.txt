find_package(MLX CONFIG REQUIRED QUIET)

add_executable(tenon-bench-mlx EXCLUDE_FROM_ALL chains.cpp)
target_link_libraries(tenon-bench-mlx PRIVATE tenon::tenon mlx)
target_compile_definitions(tenon-bench-mlx PRIVATE NDEBUG)
set_target_properties(tenon-bench-mlx PROPERTIES
  CXX_STANDARD 20
  NO_SYSTEM_FROM_IMPORTED OFF
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
