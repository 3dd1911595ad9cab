find_package(nlohmann_json 3.9 REQUIRED)
# Most distributions ship PCRE2 without its CMake package.
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)

# All but main(), so that the tests can reach token ids and logits.
add_library(generate STATIC
  config.cpp
  config_gguf.cpp
  gguf.cpp
  json_file.cpp
  llama.cpp
  parameters.cpp
  weights.cpp
  tokenizer/bpe.cpp
  tokenizer/byte_level.cpp
  tokenizer/pre_tokenizer.cpp
  tokenizer/regex.cpp
  tokenizer/tokenizer.cpp
  tokenizer/tokenizer_gguf.cpp
  tokenizer/tokenizer_json.cpp
  tokenizer/utf8.cpp)
target_include_directories(generate PUBLIC .)
target_include_directories(generate SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR})
target_link_libraries(generate
  PUBLIC tenon::tenon
  PRIVATE nlohmann_json::nlohmann_json ${PCRE2_LIBRARY})

add_executable(tenon-generate main.cpp options.cpp)
target_link_libraries(tenon-generate PRIVATE generate)
