// The metadata of files.
#pragma once

#include "tensor.hpp"

#include <memory>

namespace tenon {

enum class ValueKind : tenon_value_kind {
    number = TENON_VALUE_NUMBER,
    text = TENON_VALUE_TEXT,
    list = TENON_VALUE_LIST,
};

namespace detail {

/// The C API says 0 for none.
inline std::optional<DType> optional_dtype(tenon_dtype dtype) {
    return dtype == 0 ? std::nullopt : std::optional(static_cast<DType>(dtype));
}

} // namespace detail

/// A number, a text, or a list of values of one type. It never changes.
class Value {
public:
    Value(const std::string &text)
        : Value(adopt(detail::get<tenon_value>(tenon_value_from_text, text.data(), text.size()))) {}
    Value(const char *text) : Value(std::string(text)) {}
    /// Rank 0 gives a number, and rank 1 a list. The dtype is kept.
    Value(const Tensor &numbers)
        : Value(adopt(detail::get<tenon_value>(tenon_value_from_tensor, numbers.handle()))) {}
    /// The number keeps its C++ type, so GGUF's usual integer is `uint32_t{8}`.
    template <class T, detail::IfNumber<T> = 0>
    Value(T number) : Value(scalar(number).astype(dtype_of<T>())) {}

    static Value list(const std::vector<Value> &items) {
        return adopt(detail::get<tenon_value>(tenon_value_from_items, detail::handles(items).data(),
                                              items.size()));
    }

    /// Takes over a handle from the C API, and will free it.
    static Value adopt(tenon_value handle) {
        Owner owner{handle};
        Value value;
        value.owner_ = std::make_shared<Owner>(std::move(owner));
        return value;
    }
    tenon_value handle() const noexcept { return owner_ ? owner_->handle : 0; }

    ValueKind kind() const { return static_cast<ValueKind>(info().kind); }
    /// The items of a list, the bytes of a text, or 1.
    size_t size() const { return info().length; }
    /// Of a number, or of a list of numbers.
    std::optional<DType> dtype() const { return detail::optional_dtype(info().dtype); }

    std::string text() const {
        const std::vector<char> bytes = detail::get_list<char>(tenon_value_text, handle());
        return {bytes.begin(), bytes.end() - 1};
    }
    /// A number, or a list of them, as a CPU tensor of rank 0 or 1.
    Tensor tensor() const {
        return detail::adopt(detail::get<tenon_tensor>(tenon_value_tensor, handle()),
                             detail::Origin::copied);
    }
    /// A number, cast to `T`.
    template <class T>
    T number() const {
        return tensor().item<T>();
    }
    Value operator[](size_t index) const {
        return adopt(detail::get<tenon_value>(tenon_value_item, handle(), index));
    }

private:
    struct Owner {
        explicit Owner(tenon_value owned) noexcept : handle(owned) {}
        Owner(Owner &&other) noexcept : handle(std::exchange(other.handle, 0)) {}
        ~Owner() { tenon_value_free(handle); }
        tenon_value handle;
    };

    Value() = default;
    tenon_value_info info() const {
        return detail::get_struct<tenon_value_info>(tenon_value_describe, handle());
    }

    std::shared_ptr<Owner> owner_;
};

} // namespace tenon
