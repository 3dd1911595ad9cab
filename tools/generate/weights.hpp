// A model's tensors: those of a GGUF file, or of a Hugging Face folder's safetensors.
#pragma once

#include <tenon.hpp>

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace generate {

class Weights {
public:
    Weights(const std::filesystem::path &model, tenon::Backend backend);

    tenon::Backend backend() const { return backend_; }
    bool is_gguf() const { return file_.format() == tenon::Format::gguf; }
    bool has(const std::string &name) const { return remaining_.count(name) > 0; }

    /// To be called before the first `take`, with the dtype that matrices will be converted to, if
    /// any.
    void prepare_for(std::optional<tenon::DType> dtype);

    /// Hands a tensor over, as it is stored. Throws unless it holds reals in that shape.
    tenon::Tensor take(const std::string &name, const tenon::Shape &shape);

    /// The names that have not been taken.
    const std::set<std::string> &remaining() const { return remaining_; }

    /// What says which tensors there should be, for messages.
    std::string description() const { return is_gguf() ? "the metadata" : "config.json"; }

private:
    tenon::Backend backend_;
    std::string path_;
    tenon::File file_;
    std::set<std::string> remaining_;
};

} // namespace generate
