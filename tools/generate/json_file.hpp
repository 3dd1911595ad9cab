// Reading JSON files, with errors that name the file and the field.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace generate {

using Json = nlohmann::json;

/// The object that a file holds. The errors leave naming the file to `read_json`.
Json parse_json_object(const std::filesystem::path &path);

/// Returns what `read` makes of the file's object, and puts the path in front of any error.
template <class Read>
auto read_json(const std::filesystem::path &path, Read read) {
    try {
        return read(parse_json_object(path));
    } catch (const std::exception &error) {
        throw std::runtime_error(path.string() + ": " + error.what());
    }
}

/// A value as it is shown in a message.
std::string excerpt(const Json &value);

/// `object[key]`, or null if there is none: these files use the two alike.
const Json &member(const Json &object, const std::string &key);

/// A bool, number or string that must be there.
template <class T>
T field(const Json &object, const std::string &key) {
    const Json &value = member(object, key);
    const auto require = [&](bool fits, const char *kind) {
        if (!fits)
            throw std::runtime_error('"' + key + "\" is " +
                                     (value.is_null() ? "missing" : excerpt(value)) +
                                     "; it must be " + kind);
    };
    if constexpr (std::is_same_v<T, bool>)
        require(value.is_boolean(), "true or false");
    else if constexpr (std::is_arithmetic_v<T>)
        require(value.is_number(), "a number");
    else
        require(value.is_string(), "a string");
    return value.get<T>();
}

template <class T>
T field(const Json &object, const std::string &key, T fallback) {
    return member(object, key).is_null() ? std::move(fallback) : field<T>(object, key);
}

} // namespace generate
