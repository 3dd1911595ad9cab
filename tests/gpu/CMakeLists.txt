# The test doubles for GPU drivers. This is also a project of its own, which needs no libtenon.
cmake_minimum_required(VERSION 3.18)
project(tenon-gpu-doubles CXX)

# double(NAME SOURCES...): a library that a test loads in place of a vendor's.
function(double name)
  add_library(${name} MODULE ${ARGN})
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_compile_options(${name} PRIVATE -O2 -Wall -Wextra -fvisibility=hidden)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
  # A vendor's compiler may need a newer C++ library than the system's, so load none before it.
  target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc
    -Wl,--exclude-libs,ALL -Wl,-z,nodelete)
endfunction()

# folder(NAME DOUBLE LIBRARIES...): a folder for LD_LIBRARY_PATH, where the double has these names.
function(folder name double)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${name})
  foreach(library ${ARGN})
    file(CREATE_LINK ../lib${double}.so ${PROJECT_BINARY_DIR}/${name}/${library} SYMBOLIC)
  endforeach()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS stand-in/*.cpp)
double(stand-in ${sources})
target_compile_definitions(stand-in PRIVATE KERNEL_HEADERS="${PROJECT_SOURCE_DIR}/stand-in/kernel")
folder(fibers stand-in libamdhip64.so.7 libhiprtc.so.7 libamd_comgr.so.3)
folder(with-hipblas stand-in libamdhip64.so.7 libhiprtc.so.6 libhiprtc.so.7
  libhipblas.so.2 libhipblas.so.3)
folder(hip-alone stand-in libamdhip64.so.7)
folder(cuda-alone stand-in libcuda.so.1)

double(forwarder forwarder/hip.cpp forwarder/hiprtc.cpp)
folder(forwarded forwarder libamdhip64.so.7 libhiprtc.so.7)

add_executable(catches catches.cpp)
target_compile_features(catches PRIVATE cxx_std_17)
target_link_libraries(catches PRIVATE ${CMAKE_DL_LIBS})
