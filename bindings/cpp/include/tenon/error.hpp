// Statuses, and the calling conventions of the C API turned into values and exceptions.
#pragma once

#include <tenon.h>

#include <ostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace tenon {

enum class Status : tenon_status {
    ok = TENON_OK,
    argument = TENON_ERR_ARGUMENT,
    handle = TENON_ERR_HANDLE,
    shape = TENON_ERR_SHAPE,
    dtype = TENON_ERR_DTYPE,
    backend = TENON_ERR_BACKEND,
    index = TENON_ERR_INDEX,
    unsupported = TENON_ERR_UNSUPPORTED,
    unavailable = TENON_ERR_UNAVAILABLE,
    memory = TENON_ERR_MEMORY,
    device = TENON_ERR_DEVICE,
    io = TENON_ERR_IO,
    format = TENON_ERR_FORMAT,
    internal = TENON_ERR_INTERNAL,
};

inline const char *name(Status status) {
    return tenon_status_name(static_cast<tenon_status>(status));
}
inline std::ostream &operator<<(std::ostream &out, Status status) { return out << name(status); }

/// What every failed call throws. `what()` names the op, the argument and the values.
class Error : public std::runtime_error {
public:
    Error(Status status, const std::string &message)
        : std::runtime_error(message), status_(status) {}

    Status status() const noexcept { return status_; }

private:
    Status status_;
};

/// Throws if a call of the C API failed.
inline void check(tenon_status status) {
    if (status != TENON_OK)
        throw Error(static_cast<Status>(status), tenon_last_error());
}

namespace detail {

/// A text for the C API, where a NUL would silently cut it short.
inline const char *c_text(const std::string &text) {
    if (text.find('\0') != std::string::npos)
        throw Error(Status::argument, "a path, a name or a key has a NUL in it");
    return text.c_str();
}

template <class Object>
std::vector<uint64_t> handles(const std::vector<Object> &objects) {
    std::vector<uint64_t> list;
    list.reserve(objects.size());
    for (const Object &object : objects)
        list.push_back(object.handle());
    return list;
}

/// Calls a function whose last parameter is its result.
template <class T, class Function, class... Arguments>
T get(Function function, Arguments... arguments) {
    T result{};
    check(function(arguments..., &result));
    return result;
}

/// The same, for a result that starts with `struct_size`.
template <class T, class Function, class... Arguments>
T get_struct(Function function, Arguments... arguments) {
    T result{};
    result.struct_size = sizeof result;
    check(function(arguments..., &result));
    return result;
}

/// Calls a function that ends in (buffer, capacity, length).
template <class T, class Function, class... Arguments>
std::vector<T> get_list(Function function, Arguments... arguments) {
    std::vector<T> list(get<size_t>(function, arguments..., nullptr, size_t{0}));
    list.resize(get<size_t>(function, arguments..., list.data(), list.size()));
    return list;
}

template <class Function, class... Arguments>
std::string get_text(Function function, Arguments... arguments) {
    return get_list<char>(function, arguments...).data();
}

} // namespace detail
} // namespace tenon
