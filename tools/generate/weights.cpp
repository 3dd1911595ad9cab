#include "weights.hpp"

#include "gguf.hpp"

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
    : backend_(backend), file_(weights_path(model).string()) {
    for (std::string &name : file_.names())
        remaining_.insert(std::move(name));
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
