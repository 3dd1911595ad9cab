#include "json_file.hpp"

#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

namespace generate {

Json parse_json_object(const std::filesystem::path &path) {
    // Opening a pipe would wait for a writer.
    if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path))
        throw std::runtime_error("it is not a regular file");
    const std::ifstream file(path, std::ios::binary);
    if (!file)
        throw std::runtime_error(std::generic_category().message(errno));
    std::ostringstream buffer;
    buffer << file.rdbuf();
    const std::string text = buffer.str();

    const auto starts_with = [&](const char *start) { return text.rfind(start, 0) == 0; };
    if (starts_with("version https://git-lfs"))
        throw std::runtime_error("it is a Git LFS pointer; run `git lfs pull` in its folder");
    if (starts_with("\xFF\xFE") || starts_with("\xFE\xFF"))
        throw std::runtime_error("it is in UTF-16; save it as UTF-8");
    try {
        Json json = Json::parse(text);
        if (!json.is_object())
            throw std::runtime_error("it holds " + excerpt(json) + ", not a JSON object");
        return json;
    } catch (const Json::exception &error) {
        // The parser's message starts with a code in brackets that means nothing to a user.
        const std::string message = error.what();
        throw std::runtime_error("it is not valid JSON:" + message.substr(message.find(']') + 1));
    }
}

std::string excerpt(const Json &value) {
    if (value.is_structured())
        return value.is_array() ? "a list" : "an object";
    return value.dump();
}

const Json &member(const Json &object, const std::string &key) {
    static const Json null;
    const auto found = object.find(key);
    return found == object.end() ? null : *found;
}

} // namespace generate
