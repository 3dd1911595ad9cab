// Lets the Python tests see inside the example's model.
//
//   logits MODEL DTYPE PROMPT STEPS [BACKEND]
//
// writes the prompt's ids on one line, then for each greedy step a line with all the logits.
// An empty DTYPE is the default.
#include "llama.hpp"
#include "model.hpp"

#include <iomanip>
#include <iostream>

namespace {

template <class T>
void print_line(const std::vector<T> &values) {
    for (const T value : values)
        std::cout << std::setprecision(9) << value << ' ';
    std::cout << '\n';
}

} // namespace

int main(int argc, char **argv) try {
    using namespace generate;
    if (argc != 5 && argc != 6)
        throw std::runtime_error("usage: logits MODEL DTYPE PROMPT STEPS [BACKEND]");
    const std::filesystem::path path = argv[1];
    const auto dtype = *argv[2] ? std::optional(tenon::dtype_from_name(argv[2])) : std::nullopt;
    Llama model(model_config(path), Weights(path, tenon::Backend(argc == 6 ? argv[5] : "cpu")),
                dtype);
    std::vector<Token> tokens = model_tokenizer(path).encode(argv[3]);
    print_line(tokens);
    for (int step = std::stoi(argv[4]); step > 0; --step) {
        const tenon::Tensor logits = model.feed(tokens);
        print_line(logits.to_vector<float>());
        tokens = {tenon::argmax(logits).item<Token>()};
    }
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
