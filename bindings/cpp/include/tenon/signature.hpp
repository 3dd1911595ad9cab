// Takes `jit`'s nested arguments and results apart, into their tensors and a key for all the rest.
#pragma once

#include "top_k.hpp"

#include <array>
#include <map>
#include <string_view>
#include <tuple>

namespace tenon::detail {

template <class T, template <class...> class... Templates>
struct IsOneOf : std::false_type {};
template <template <class...> class Template, class... Parts, template <class...> class First,
          template <class...> class... Rest>
struct IsOneOf<Template<Parts...>, First, Rest...>
    : std::bool_constant<std::is_same_v<IsOneOf<void, Template>, IsOneOf<void, First>> ||
                         IsOneOf<Template<Parts...>, Rest...>::value> {};

template <class T>
struct IsArray : std::false_type {};
template <class T, size_t N>
struct IsArray<std::array<T, N>> : std::true_type {};

template <class T, class = void>
struct HasMembers : std::false_type {};
template <class T>
struct HasMembers<T, std::void_t<decltype(std::declval<T &>().members())>> : std::true_type {};

/// Tells `visitor` of each part of `value` in turn: `tensor` for a tensor, and `bytes` for the
/// rest.
template <class T, class Visitor>
void walk(const T &value, Visitor &visitor) {
    const auto plain = [&](const auto &part) { visitor.bytes(&part, sizeof part); };
    if constexpr (std::is_same_v<T, Tensor>) {
        visitor.tensor(value);
    } else if constexpr (std::is_same_v<T, Backend>) {
        plain(value.handle());
    } else if constexpr (std::is_same_v<T, TopK>) {
        walk(std::tie(value.values, value.indices), visitor);
    } else if constexpr (std::is_same_v<T, Slice>) {
        walk(std::tie(value.start, value.stop, value.step), visitor);
    } else if constexpr (HasMembers<T>::value) {
        // It only names them, and so need not come in a const form too.
        walk(const_cast<T &>(value).members(), visitor);
    } else if constexpr (std::is_empty_v<T> || std::is_null_pointer_v<T>) {
        // Its type says it all.
    } else if constexpr ((std::is_arithmetic_v<T> && sizeof(T) <= 8) || std::is_enum_v<T> ||
                         std::is_function_v<std::remove_pointer_t<T>>) {
        // By their bits, 0.0 and -0.0 differ, and a NaN is itself.
        plain(std::decay_t<T>(value));
    } else if constexpr (std::is_same_v<T, const char *> || std::is_same_v<T, char *>) {
        walk(value == nullptr ? std::nullopt : std::optional<std::string_view>(value), visitor);
    } else if constexpr (std::is_convertible_v<const T &, std::string_view>) {
        const std::string_view text = value;
        plain(text.size());
        visitor.bytes(text.data(), text.size());
    } else if constexpr (IsOneOf<T, std::optional>::value) {
        plain(value.has_value());
        if (value.has_value())
            walk(*value, visitor);
    } else if constexpr (IsOneOf<T, std::tuple, std::pair>::value) {
        std::apply([&](const auto &...parts) { (walk(parts, visitor), ...); }, value);
    } else if constexpr (IsOneOf<T, std::vector, std::map>::value || IsArray<T>::value) {
        plain(value.size());
        for (const typename T::value_type &part : value)
            walk(part, visitor);
    } else {
        static_assert(sizeof(T) == 0,
                      "tenon::jit can't compare this type, or find tensors in it. Use tensors, "
                      "numbers, enums, strings, and std::vector, array, tuple, pair, optional and "
                      "map of them; give a struct `auto members() { return std::tie(...); }`; or "
                      "let the function capture it");
    }
}

/// A weak scalar counts as a value, and so does the lack of a tensor.
struct Signature {
    std::string key;
    std::vector<tenon_tensor> tensors;

    template <class T>
    explicit Signature(const T &value) {
        key.reserve(256);
        tensors.reserve(8);
        walk(value, *this);
    }

    void bytes(const void *data, size_t count) {
        key.append(static_cast<const char *>(data), count);
    }

    void tensor(const Tensor &x) {
        key.push_back(!x.has_value() ? 'n' : x.is_weak() ? 'w' : 't');
        if (!x.has_value())
            return;
        uint64_t value = 0;
        size_t rank = 0;
        std::array<int64_t, TENON_MAX_RANK> shape{};
        if (key.back() == 'w') {
            x.read(&value, x.nbytes());
        } else {
            value = x.backend().handle();
            check(tenon_tensor_shape(x.handle(), shape.data(), shape.size(), &rank));
            tensors.push_back(x.handle());
        }
        walk(std::tuple(x.dtype(), value, rank), *this);
        bytes(shape.data(), rank * sizeof(int64_t));
    }
};

/// Calls `change` on each tensor in `value`.
template <class T, class Change>
void change_tensors(T &value, Change change) {
    struct {
        Change &change;
        void bytes(const void *, size_t) const {}
        void tensor(const Tensor &x) const { change(const_cast<Tensor &>(x)); }
    } visitor{change};
    walk(value, visitor);
}

} // namespace tenon::detail
