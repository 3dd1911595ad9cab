#include "weights.hpp"

#include "json_file.hpp"

#include <set>

namespace generate {
namespace {

std::set<std::string> weight_files(const std::filesystem::path &folder) {
    const auto index = folder / "model.safetensors.index.json";
    if (std::filesystem::exists(folder / "model.safetensors"))
        return {"model.safetensors"};
    if (!std::filesystem::exists(index))
        throw std::runtime_error(folder.string() +
                                 " has neither model.safetensors nor model.safetensors.index.json; "
                                 "PyTorch .bin and GGUF weights are not supported");
    return read_json(index, [](const Json &json) {
        const Json &places = member(json, "weight_map");
        if (!places.is_object())
            throw std::runtime_error("it has no \"weight_map\"");
        std::set<std::string> files;
        for (const auto &place : places.items())
            files.insert(field<std::string>(places, place.key()));
        return files;
    });
}

std::string to_text(const tenon::Shape &shape) {
    std::string text;
    for (const int64_t size : shape)
        text += (text.empty() ? "" : ", ") + std::to_string(size);
    return '[' + text + ']';
}

} // namespace

Weights::Weights(const std::filesystem::path &folder, tenon::Backend backend) : backend_(backend) {
    for (const std::string &file : weight_files(folder)) {
        files_.emplace_back((folder / file).string());
        for (const std::string &name : files_.back().names())
            remaining_[name] = files_.size() - 1;
    }
}

tenon::Tensor Weights::take(const std::string &name, const tenon::Shape &shape) {
    const auto entry = remaining_.extract(name);
    if (entry.empty())
        throw std::runtime_error("the weights lack " + name + ", which config.json implies");
    tenon::Tensor tensor = files_[entry.mapped()].tensor(name, backend_);
    if (tensor.shape() != shape)
        throw std::runtime_error(name + " is " + to_text(tensor.shape()) +
                                 ", but config.json implies " + to_text(shape));
    using tenon::DType;
    if (!std::set{DType::f16, DType::bf16, DType::f32, DType::f64}.count(tensor.dtype()))
        throw std::runtime_error(name + " holds " + tenon::name(tensor.dtype()) + ", not floats");
    return tensor;
}

std::vector<std::string> Weights::remaining() const {
    std::vector<std::string> names;
    names.reserve(remaining_.size());
    for (const auto &entry : remaining_)
        names.push_back(entry.first);
    return names;
}

} // namespace generate
