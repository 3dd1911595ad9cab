// The fuzzer's calls on graphs.
#include "operands.hpp"
#include "steps.hpp"

namespace survive {
namespace {

struct Recorded {
    tenon_graph graph = 0;
    std::vector<Form> inputs, outputs;
};

std::vector<Form> forms_of(const Handles &tensors) {
    std::vector<Form> forms;
    for (const tenon_tensor x : tensors)
        forms.push_back(form_of(x));
    return forms;
}

size_t count_for(const Handles &tensors) {
    return wrong() && !tensors.empty() ? pick<size_t>({0, tensors.size() - 1, SIZE_MAX})
                                       : tensors.size();
}

// The tensor that a call has just made, or else `otherwise`.
tenon_tensor latest(tenon_status status, tenon_tensor otherwise) {
    return status == TENON_OK && !held.tensors.empty() ? held.tensors.back() : otherwise;
}
#define NEXT(x, function, ...) latest(CALL(function, __VA_ARGS__, out(held.tensors)), x)

// `outputs` is read as well as written, so `output` can't watch it.
tenon_status checked_run(tenon_graph graph, const tenon_tensor *inputs, size_t input_count,
                         tenon_tensor *outputs, size_t output_count, const Handles *before) {
    const tenon_status status = tenon_graph_run(graph, inputs, input_count, outputs, output_count);
    for (size_t i = 0; outputs != nullptr && i < before->size(); i++) {
        const bool is_new = status == TENON_OK && i < output_count && (*before)[i] == TENON_NEW;
        REQUIRE(is_new == (outputs[i] != (*before)[i]));
    }
    return status;
}

void run(const Recorded &recorded) {
    Handles inputs, targets;
    for (const Form &form : recorded.inputs)
        inputs.push_back(operand(form));
    for (const Form &form : recorded.outputs)
        targets.push_back(wrong() ? handle(held.tensors) : one_in(4) ? writable(form) : TENON_NEW);
    may_change.insert(may_change.end(), targets.begin(), targets.end());
    auto *outputs = const_cast<tenon_tensor *>(list(targets));
    const size_t count = count_for(targets);
    const tenon_status status = Call("tenon_graph_run")
                                    .to(checked_run, handle(recorded.graph), list(inputs),
                                        count_for(inputs), outputs, count, &targets);
    for (size_t i = 0; status == TENON_OK && i < count; i++)
        if (targets[i] == TENON_NEW)
            held.tensors.push_back(outputs[i]);
    may_change.clear();
}

void describe(tenon_graph graph) {
    const size_t capacity = one_in(4) ? below(9) : 4096;
    if (one_in(2))
        CALL(tenon_graph_summary, handle(graph), out<char>(capacity), capacity, out<size_t>());
    else
        CALL(tenon_graph_picture, handle(graph), out<char>(capacity), capacity, out<size_t>());
}

// `body` gives the outputs. The thread is no longer recording afterwards, whatever went wrong.
Recorded record(const Handles &inputs, Action<Handles> body) {
    const tenon_graph_options how{sizeof how,
                                  uint64_t(integer(one_in(4) ? TENON_GRAPH_UNFUSED : 0))};
    const std::vector<Form> forms = forms_of(inputs);
    if (CALL(tenon_graph_begin, list(inputs), count_for(inputs), one_in(2) ? options(how) : nullptr,
             out(held.graphs)) != TENON_OK)
        return {};
    const tenon_graph graph = held.graphs.back();
    CALL(tenon_graph_is_recording, out<bool>());
    const Handles outputs = body();
    if (wrong())
        run({graph, forms, {}});
    if (wrong())
        describe(graph);
    if (one_in(16) ||
        CALL(tenon_graph_end, handle(graph), list(outputs), count_for(outputs)) != TENON_OK)
        free_graph(graph);
    bool is_recording = true;
    REQUIRE(tenon_graph_is_recording(&is_recording) == TENON_OK && !is_recording);
    return {graph, forms, forms_of(outputs)};
}

// The next op of the kinds that are fused, on `x` and perhaps on `other`.
tenon_tensor link(tenon_tensor x, tenon_tensor other) {
    const Form form = form_of(x);
    const int64_t last = -1;
    switch (below(10)) {
    case 0:
    case 1:
        return NEXT(x, tenon_unary, pick({TENON_OP_NEG, TENON_OP_TANH, TENON_OP_ABS}), x,
                    TENON_NEW);
    case 2:
        return NEXT(x, tenon_cast, x, plain_dtype(), TENON_NEW);
    case 3:
        return NEXT(x, tenon_reduce, pick({TENON_OP_SUM, TENON_OP_MAX, TENON_OP_MEAN}), x, &last, 1,
                    true, TENON_NEW);
    case 4:
        return NEXT(x, tenon_transpose, x, nullptr, 0);
    case 5: {
        const Shape shape{form.shape.empty() ? 1 : form.shape.back(), any_size(20)};
        const bool is_small = count_of(form.shape) * double(shape[1]) <= most_elements;
        return is_small ? NEXT(x, tenon_matmul, x, operand({form.dtype, shape}), TENON_NEW) : x;
    }
    case 6:
        // Every seed gives these the same values, so a call that is made again does too.
        other = NEXT(x, tenon_uniform_with, held.home, TENON_F32, form.shape.data(),
                     form.shape.size(), 2, 2, 0, TENON_NEW);
        [[fallthrough]];
    default:
        if (form_of(other).shape != form.shape)
            other = spread(form);
        return NEXT(x, tenon_binary, pick({TENON_OP_ADD, TENON_OP_MUL, TENON_OP_MAXIMUM}), x, other,
                    TENON_NEW);
    }
}

// Each run writes once to a captured tensor, with ops before and after that may fail.
void chain() {
    const Form form = any_form(float_dtype(), 1);
    const Handles inputs{operand(form), operand(form)};
    const tenon_tensor state = writable(form);
    const Recorded recorded = record(inputs, [&] {
        tenon_tensor x = NEXT(inputs[0], tenon_unary, TENON_OP_EXP, inputs[0], TENON_NEW);
        const tenon_tensor first = x;
        if (state != 0)
            CALL(tenon_binary, TENON_OP_ADD, state, x, state, nullptr);
        for (size_t links = 1 + below(4); links > 0; links--)
            x = link(x, one_in(2) ? state : inputs[1]);
        return one_in(3) ? Handles{x, first} : Handles{x};
    });
    may_change = {state};
    run(recorded);
    if (one_in(4))
        describe(recorded.graph);
}

void anything() {
    Handles inputs(below(4));
    for (tenon_tensor &x : inputs)
        x = modest_tensor();
    const Recorded recorded = record(inputs, [&] {
        tenon_tensor x = pick(inputs);
        for (size_t steps = below(6); steps > 0; steps--) {
            const size_t kind = below(16);
            if (kind < 5 && count_of(form_of(x).shape) <= most_elements)
                x = link(x, pick(inputs));
            else
                pick(kind < 12   ? op_steps()
                     : kind < 14 ? tensor_steps()
                     : kind < 15 ? library_steps()
                                 : graph_steps())();
        }
        Handles outputs(below(4));
        for (tenon_tensor &output : outputs)
            output = one_in(2) ? x : handle(held.tensors);
        return outputs;
    });
    for (size_t runs = pick<size_t>({1, 2, 3}); runs > 0; runs--) {
        if (one_in(4))
            pick(tensor_steps())();
        if (one_in(4))
            record({}, [&] { return run(recorded), Handles{}; });
        else
            run(recorded);
    }
    describe(recorded.graph);
}

// What these captured may have been freed or revoked since.
void older() {
    const tenon_graph graph = handle(held.graphs);
    run({graph, std::vector<Form>(below(2)), std::vector<Form>(below(3))});
    describe(graph);
    if (one_in(4))
        free_graph(graph);
}

} // namespace

const Steps &graph_steps() {
    static const Steps steps{older, chain, anything, anything};
    return steps;
}

const Steps &chain_steps() {
    static const Steps steps{chain};
    return steps;
}

} // namespace survive
