#include "options.hpp"

#include <cctype>
#include <charconv>
#include <map>
#include <optional>

namespace generate {

const char *const usage =
    R"(usage: tenon-generate --model PATH --prompt TEXT [--tokens N] [--dtype TYPE] [--backend NAME]
                      [--pre-tokenizer NAME]

Continues TEXT with a Llama-architecture model, always taking the likeliest token.

  --model PATH    a GGUF file, or a Hugging Face folder with safetensors weights
  --prompt TEXT   UTF-8 text, used as it is, with no chat template
  --tokens N      stop after N tokens, if the model has not ended by then (default 64)
  --dtype TYPE    hold the weights as f32, bf16, f16, q8_0 or q4_0
                  (default: as a GGUF file has them, or f32 for a folder)
  --backend NAME  one that tenon-info lists (default auto)
  --pre-tokenizer NAME
                  how a BPE GGUF cuts text into words, in place of its tokenizer.ggml.pre
)";

namespace {

int64_t parse_count(const std::string &text) {
    int64_t count = 0;
    const char *end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, count);
    if (parsed.ec != std::errc() || parsed.ptr != end || count < 0)
        throw UsageError("--tokens is \"" + text + "\"; use a whole number from 0 to 2^63 - 1");
    return count;
}

tenon::DType parse_dtype(const std::string &text) {
    std::string lower = text;
    for (char &letter : lower)
        letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    using tenon::DType;
    for (const DType dtype : {DType::f32, DType::bf16, DType::f16, DType::q8_0, DType::q4_0})
        if (lower == tenon::name(dtype))
            return dtype;
    throw UsageError("--dtype is \"" + text + "\"; use f32, bf16, f16, q8_0 or q4_0");
}

} // namespace

Options parse_options(const std::vector<std::string> &arguments) {
    Options options;
    std::map<std::string, std::optional<std::string>> values{
        {"--model", {}}, {"--prompt", {}},  {"--tokens", {}},
        {"--dtype", {}}, {"--backend", {}}, {"--pre-tokenizer", {}}};
    for (size_t i = 0; i < arguments.size(); ++i) {
        const std::string &argument = arguments[i];
        const std::string flag = argument.substr(0, argument.find('='));
        if (flag == "--help" || flag == "-h") {
            options.help = true;
            return options;
        }
        if (values.count(flag) == 0)
            throw UsageError(flag.rfind('-', 0) == 0 ? "there is no option " + flag
                                                     : "unexpected \"" + argument +
                                                           "\"; put text with spaces in quotes");
        if (flag == argument && i + 1 == arguments.size())
            throw UsageError(flag + " needs a value");
        values[flag] = flag == argument ? arguments[++i] : argument.substr(flag.size() + 1);
    }

    const auto required = [&](const std::string &flag) {
        if (!values[flag])
            throw UsageError(flag + " is required");
        return *values[flag];
    };
    options.model = required("--model");
    options.prompt = required("--prompt");
    if (const auto &tokens = values["--tokens"])
        options.tokens = parse_count(*tokens);
    if (const auto &dtype = values["--dtype"])
        options.dtype = parse_dtype(*dtype);
    options.pre_tokenizer = values["--pre-tokenizer"];
    options.backend = values["--backend"].value_or(options.backend);
    return options;
}

} // namespace generate
