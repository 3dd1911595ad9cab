#include "tape.hpp"

#include <mlx/compile.h>

#include <future>
#include <stdexcept>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace tenon_mlx {
namespace {

mx::array stand_in(const mx::array &x) { return {x.shape(), x.dtype(), nullptr, {}}; }

/// The arrays that `outputs` need, short of those in `seen`, each after those that it needs. Of
/// those that one step makes, only one is listed.
Tape::Arrays in_order(const Tape::Arrays &outputs, std::unordered_set<uintptr_t> seen) {
    Tape::Arrays order;
    // Each with whether its inputs have been listed.
    std::vector<std::pair<mx::array, bool>> path;
    for (const mx::array &output : outputs)
        path.emplace_back(output, false);
    while (!path.empty()) {
        const auto [x, is_ready] = std::move(path.back());
        path.pop_back();
        if (is_ready) {
            order.push_back(x);
        } else if (seen.insert(x.id()).second) {
            for (const mx::array &sibling : x.siblings())
                seen.insert(sibling.id());
            path.emplace_back(x, true);
            for (const mx::array &input : x.inputs())
                path.emplace_back(input, false);
        }
    }
    return order;
}

} // namespace

Tape::Tape(const Arrays &inputs, const Arrays &outputs) {
    std::unordered_map<uintptr_t, size_t> numbers;
    std::unordered_set<uintptr_t> given;
    size_t count = 0;
    for (const mx::array &input : inputs) {
        inputs_.push_back(stand_in(input));
        given.insert(input.id());
        numbers[input.id()] = count++;
    }
    const Arrays order = in_order(outputs, std::move(given));
    for (const mx::array &x : order) {
        if (x.has_primitive())
            continue;
        constants_.push_back(x);
        numbers[x.id()] = count++;
    }
    for (const mx::array &x : order) {
        if (!x.has_primitive())
            continue;
        Step &step = steps_.emplace_back(Step{x.primitive_ptr(), {}, {}, {}});
        for (const mx::array &input : x.inputs())
            step.operands.push_back(numbers.at(input.id()));
        for (const mx::array &result : x.outputs()) {
            step.shapes.push_back(result.shape());
            step.dtypes.push_back(result.dtype());
            numbers[result.id()] = count++;
        }
    }
    for (const mx::array &output : outputs)
        outputs_.push_back(numbers.at(output.id()));
}

Tape::Arrays Tape::build(Arrays values) const {
    const auto pick = [&](const std::vector<size_t> &numbers) {
        Arrays picked;
        picked.reserve(numbers.size());
        for (const size_t number : numbers)
            picked.push_back(values.at(number));
        return picked;
    };
    for (const auto &[primitive, operands, shapes, dtypes] : steps_) {
        if (shapes.size() == 1) {
            values.emplace_back(shapes[0], dtypes[0], primitive, pick(operands));
            continue;
        }
        const Arrays results = mx::array::make_arrays(shapes, dtypes, primitive, pick(operands));
        values.insert(values.end(), results.begin(), results.end());
    }
    return pick(outputs_);
}

Tape::Arrays Tape::replay(Arrays inputs) const {
    for (size_t i = 0; i < inputs_.size(); ++i)
        if (inputs.at(i).shape() != inputs_[i].shape() || inputs[i].dtype() != inputs_[i].dtype())
            throw std::invalid_argument("an input is not like the one that was recorded");
    inputs.insert(inputs.end(), constants_.begin(), constants_.end());
    return build(std::move(inputs));
}

Tape Tape::compiled(mx::Stream stream) const {
    // The constants go in as inputs. MLX would print them into its source, and not all their
    // digits.
    Arrays values = inputs_;
    values.insert(values.end(), constants_.begin(), constants_.end());
    const auto trace = [&] {
        mx::set_default_stream(stream);
        const std::function<Arrays(const Arrays &)> plain = [&](const Arrays &it) {
            return build(it);
        };
        return Tape(inputs_, mx::compile(plain)(values));
    };
    // MLX's cache and the default stream end with that thread, and the host's stay as they are.
    return std::async(std::launch::async, trace).get();
}

} // namespace tenon_mlx
