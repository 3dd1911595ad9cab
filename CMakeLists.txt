cmake_minimum_required(VERSION 3.21)
project(tenon LANGUAGES C CXX)

option(TENON_EXAMPLES "Build the example programs" ${PROJECT_IS_TOP_LEVEL})
option(TENON_TESTS "Build the C and C++ tests, which cover the examples too" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type of the C and C++ code" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(cmake/library.cmake)

# These reach only this project's own programs, not the users of tenon::tenon.
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -pedantic)

if(TENON_EXAMPLES OR TENON_TESTS)
  add_subdirectory(examples)
endif()
add_subdirectory(kernels/mlx)
if(TARGET tenon-mlx AND TARGET tenon-programs)
  add_dependencies(tenon-programs tenon-mlx)
  add_subdirectory(benches/mlx)
endif()
if(TENON_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
