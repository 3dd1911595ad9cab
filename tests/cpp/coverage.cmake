# Every function and constant of tenon.h is used by the C++ headers, so neither falls behind.
# Every function also has a comment.
#
#   cmake -DROOT=<the repository> -P coverage.cmake

cmake_minimum_required(VERSION 3.21)

file(READ ${ROOT}/include/tenon.h header)
string(REGEX MATCHALL "tenon_[a-z_0-9]+\\(|TENON_[A-Z_0-9]+ =" names "${header}")
string(REGEX REPLACE "\\(| =" "" names "${names}")

file(GLOB_RECURSE files ${ROOT}/bindings/cpp/include/tenon/*.hpp)
foreach(file ${files})
  file(READ ${file} text)
  string(APPEND binding "${text}")
endforeach()

foreach(name ${names})
  if(NOT binding MATCHES "${name}[^A-Za-z_0-9]")
    list(APPEND missing ${name})
  endif()
endforeach()
if(missing OR NOT names)
  message(FATAL_ERROR "tenon.hpp does not wrap: ${missing}")
endif()

string(REGEX MATCHALL "[^/]\n[a-z][a-z_0-9 ]+ \\*?tenon_[a-z_0-9]+\\(" bare "${header}")
if(bare)
  message(FATAL_ERROR "tenon.h has no comment on: ${bare}")
endif()
