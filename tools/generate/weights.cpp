#include "weights.hpp"

#include "gguf.hpp"

#include <numeric>

namespace generate {
namespace {

std::filesystem::path weights_path(const std::filesystem::path &model) {
    if (is_gguf(model))
        return model;
    for (const char *name : {"model.safetensors", "model.safetensors.index.json"})
        if (std::filesystem::exists(model / name))
            return model / name;
    throw std::runtime_error(model.string() +
                             " has neither model.safetensors nor model.safetensors.index.json; "
                             "PyTorch .bin weights are not supported, and for GGUF name the file");
}

std::string to_text(const tenon::Shape &shape) {
    std::string text;
    for (const int64_t size : shape)
        text += (text.empty() ? "" : ", ") + std::to_string(size);
    return '[' + text + ']';
}

} // namespace

Weights::Weights(const std::filesystem::path &model, tenon::Backend backend)
    : backend_(backend), path_(weights_path(model).string()), file_(path_) {
    for (std::string &name : file_.names())
        remaining_.insert(std::move(name));
}

// A weight that is converted, packed or sent to a GPU ends as a copy anyway, and reading it first
// costs next to nothing. Floats that the CPU uses as they are would take new memory, which made
// loading SmolLM2 over 20% slower, and so only a model that is mostly those is mapped.
void Weights::prepare_for(std::optional<tenon::DType> dtype) {
    using tenon::DType;
    const tenon::BackendKind kind = backend_.info().kind;
    if (kind != tenon::BackendKind::cpu && kind != tenon::BackendKind::automatic)
        return;
    double used_as_stored = 0, others = 0;
    for (const std::string &name : remaining_) {
        const std::optional<DType> stored = file_.dtype(name);
        const bool is_float = stored == DType::f16 || stored == DType::bf16 || stored == DType::f32;
        const tenon::Shape shape = file_.shape(name);
        (is_float && (!dtype || dtype == stored) ? used_as_stored : others) +=
            std::accumulate(shape.begin(), shape.end(), 1.0, [](double count, int64_t size) {
                return count * static_cast<double>(size);
            });
    }
    if (used_as_stored > others) {
        tenon::FileOptions options;
        options.map = true;
        file_ = tenon::File(path_, options);
    }
}

tenon::Tensor Weights::take(const std::string &name, const tenon::Shape &shape) {
    if (remaining_.erase(name) == 0)
        throw std::runtime_error("the weights lack " + name + ", which " + description() +
                                 " implies");
    tenon::Tensor tensor = file_.tensor(name, backend_);
    if (tensor.shape() != shape)
        throw std::runtime_error(name + " is " + to_text(tensor.shape()) + ", but " +
                                 description() + " implies " + to_text(shape));
    using tenon::DType;
    const DType dtype = tensor.dtype();
    const bool quantized = tenon::block_size(dtype).elements > 1;
    if (!quantized && !std::set{DType::f16, DType::bf16, DType::f32, DType::f64}.count(dtype))
        throw std::runtime_error(name + " holds " + tenon::name(dtype) + ", not floats");
    return tensor;
}

} // namespace generate
