#include "list_file.hpp"

#include <tenon.hpp>

#include <algorithm>
#include <charconv>

namespace {

constexpr size_t most_bytes = 80, most_items = 6, widest_column = 60;

/// A file's text must not move the cursor or start a line of its own.
std::string escaped(const std::string &text) {
    std::string shown;
    for (size_t at = 0; at < text.size(); ++at) {
        const auto byte = static_cast<unsigned char>(text[at]);
        // U+0080 to U+009F are controls too.
        const bool wide_control = byte == 0xC2 && (text[at + 1] & 0xE0) == 0x80;
        const auto code = wide_control ? static_cast<unsigned char>(text[++at]) : byte;
        const char *digits = "0123456789abcdef";
        if (byte == '\n')
            shown += "\\n";
        else if (byte == '\\' || byte == '"')
            shown += {'\\', text[at]};
        else if (byte < ' ' || byte == 0x7F || wide_control)
            shown += {'\\', 'x', digits[code / 16], digits[code % 16]};
        else
            shown += text[at];
    }
    return shown;
}

bool continues_a_character(char byte) { return (byte & 0xC0) == 0x80; }

std::string show_text(const std::string &text) {
    if (text.size() <= most_bytes)
        return '"' + escaped(text) + '"';
    size_t end = most_bytes;
    while (end > 0 && continues_a_character(text[end]))
        --end;
    return '"' + escaped(text.substr(0, end)) + "\"... (" + std::to_string(text.size()) + " bytes)";
}

/// The shortest digits that give the number back.
template <class T>
std::string digits_of(const tenon::Tensor &number) {
    char buffer[32];
    return {buffer, std::to_chars(buffer, buffer + sizeof buffer, number.item<T>()).ptr};
}

std::string show_number(const tenon::Tensor &number) {
    switch (number.dtype()) {
    case tenon::DType::boolean:
        return number.item<bool>() ? "true" : "false";
    case tenon::DType::f32:
        return digits_of<float>(number);
    case tenon::DType::f64:
        return digits_of<double>(number);
    case tenon::DType::u64:
        return digits_of<uint64_t>(number);
    default:
        return digits_of<int64_t>(number);
    }
}

std::string show(const tenon::Value &value, int depth = 0) {
    if (value.kind() == tenon::ValueKind::text)
        return show_text(value.text());
    if (value.kind() == tenon::ValueKind::number)
        return show_number(value.tensor());
    const size_t count = depth < 3 ? std::min(value.size(), most_items) : 0;
    std::string text;
    for (size_t i = 0; i < count; ++i)
        text += (i == 0 ? "" : ", ") + show(value[i], depth + 1);
    if (count < value.size())
        text += (count == 0 ? "... " : ", ... ") + std::to_string(value.size()) + " in all";
    return '[' + text + ']';
}

std::string show(const tenon::Shape &shape) {
    std::string text;
    for (const int64_t size : shape)
        text += (text.empty() ? "" : ", ") + std::to_string(size);
    return '[' + text + ']';
}

struct Row {
    std::string name, type, rest;
};

void print_rows(const char *title, std::vector<Row> rows, std::ostream &out) {
    const auto letters = [](const std::string &text) {
        return text.size() - std::count_if(text.begin(), text.end(), continues_a_character);
    };
    for (Row &row : rows)
        row.name = row.name.empty() ? "\"\"" : escaped(row.name);
    for (const auto column : {&Row::name, &Row::type}) {
        size_t width = 0;
        for (const Row &row : rows)
            width = std::max(width, std::min(letters(row.*column), widest_column));
        for (Row &row : rows)
            (row.*column).append(width + 2 - std::min(letters(row.*column), width), ' ');
    }
    if (!rows.empty())
        out << '\n' << title << '\n';
    for (const Row &row : rows)
        out << "  " << row.name << row.type << row.rest << '\n';
}

std::string counted(size_t count, const std::string &noun) {
    return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

} // namespace

void list_file(const std::string &path, std::ostream &out) {
    const tenon::File file(path);
    std::vector<Row> keys, tensors;
    for (const std::string &key : file.keys()) {
        const tenon::Value value = file.value(key);
        const auto dtype = value.dtype();
        const char *kind = value.kind() == tenon::ValueKind::text ? "text" : "list";
        keys.push_back({key, dtype ? tenon::name(*dtype) : kind, show(value)});
    }
    for (const std::string &name : file.names()) {
        const std::string shape = show(file.shape(name));
        if (const auto dtype = file.dtype(name))
            tensors.push_back({name, tenon::name(*dtype), shape});
        else
            tensors.push_back({name, escaped(file.type_name(name)), shape + "  can't be loaded"});
    }
    out << file.format() << ": " << counted(tensors.size(), "tensor") << ", "
        << counted(keys.size(), "metadata key") << '\n';
    print_rows("metadata", std::move(keys), out);
    print_rows("tensors", std::move(tensors), out);
}
