// Lets the Python tests see inside the example's model.
//
//   logits FOLDER DTYPE PROMPT STEPS [BACKEND]
//
// writes the prompt's ids on one line, then for each greedy step a line with all the logits.
#include "llama.hpp"
#include "tokenizer/tokenizer.hpp"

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
        throw std::runtime_error("usage: logits FOLDER DTYPE PROMPT STEPS [BACKEND]");
    const std::filesystem::path folder = argv[1];
    Llama model(read_config(folder), Weights(folder, tenon::Backend(argc == 6 ? argv[5] : "cpu")),
                tenon::dtype_from_name(argv[2]));
    std::vector<Token> tokens = read_tokenizer(folder / "tokenizer.json").encode(argv[3]);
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
