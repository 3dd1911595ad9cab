// The tensors of a Hugging Face folder, in one safetensors file or in shards.
#pragma once

#include <tenon.hpp>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace generate {

class Weights {
public:
    Weights(const std::filesystem::path &folder, tenon::Backend backend);

    tenon::Backend backend() const { return backend_; }
    bool has(const std::string &name) const { return remaining_.count(name) > 0; }

    /// Hands a tensor over, as it is stored. Throws unless it holds floats in that shape.
    tenon::Tensor take(const std::string &name, const tenon::Shape &shape);

    /// The names that have not been taken.
    std::vector<std::string> remaining() const;

private:
    tenon::Backend backend_;
    std::vector<tenon::File> files_;
    /// For each name, which of `files_` has it.
    std::map<std::string, size_t> remaining_;
};

} // namespace generate
