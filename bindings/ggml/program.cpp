#include "program.hpp"

#include <algorithm>

namespace tenon::ggml {

void Program::needs(const ggml_tensor &node, Op op, const std::vector<DType> &dtypes) const {
    const auto elements = [](const ggml_tensor &it) {
        return it.ne[0] * it.ne[1] * it.ne[2] * it.ne[3];
    };
    int64_t largest = elements(node);
    for (const ggml_tensor *source : node.src)
        if (source != nullptr)
            largest = std::max(largest, elements(*source));
    if (!backend_.supports(op, dtypes, largest))
        throw Declined(std::string("this device lacks ") + name(op) + " for these types or sizes");
}

Tensor Program::input(const View &view) const {
    if (is_trial())
        return {};
    Tensor own = is_recording() ? recording_->intermediates.find(view) : Tensor();
    return own.has_value() ? std::move(own) : in_ggml(view);
}

Tensor Program::in_ggml(const View &view) const {
    const ggml_tensor &tensor = *view.tensor;
    require(tensor.data != nullptr, "tensors that are allocated");
    const ggml_backend_buffer_t buffer = buffer_of(tensor);
    if (Buffer *own = buffer != nullptr ? Buffer::behind(buffer) : nullptr) {
        require(own->backend() == backend_, "tensors on its own device");
        return own->bind(view, steps_);
    }
    require(backend_ == Backend() && (buffer == nullptr || is_host(buffer->buft)),
            "tensors in a buffer that this device can read");
    BorrowOptions options;
    options.strides = view.strides;
    return borrow_bytes(static_cast<char *>(tensor.data) + view.offset,
                        static_cast<size_t>(view.span()), view.shape, view.dtype,
                        std::move(options));
}

Tensor Program::output(const View &view) const {
    require(!view.overlaps_itself(), "a result that does not overlap itself");
    if (is_recording() && recording_->intermediates.is_due(view)) {
        recording_->resume();
        recording_->intermediates.make(view, backend_);
    }
    return input(view);
}

void Program::pause() const {
    if (!is_recording())
        return;
    for (const auto &[node, values] : recording_->intermediates.take())
        call(tenon_cast, values, static_cast<tenon_dtype>(values.dtype()), in_ggml(View(node)));
    recording_->pause(*steps_);
}

void Program::add_unrecorded(std::function<void()> call) {
    if (is_recording()) {
        pause();
        call();
    }
    if (steps_)
        steps_->calls.push_back(std::move(call));
}

} // namespace tenon::ggml
