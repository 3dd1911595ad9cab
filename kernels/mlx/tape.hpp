// A piece of MLX's graph, kept so that it can be built again on other inputs.
//
// A function from mx::compile would do that too, but it is cached for each thread that calls it,
// and needs a stream of that thread's own. A tape belongs to no thread.
#pragma once

#include <mlx/array.h>
#include <mlx/stream.h>

#include <memory>
#include <vector>

namespace tenon_mlx {

namespace mx = mlx::core;

class Tape {
public:
    using Arrays = std::vector<mx::array>;

    /// What makes `outputs` of `inputs`. Any other array that it starts from is a constant.
    Tape(const Arrays &inputs, const Arrays &outputs);

    /// The outputs, for inputs of the same shapes and dtypes.
    Arrays replay(Arrays inputs) const;

    /// With its elementwise steps fused. MLX builds their kernels when they are first evaluated.
    Tape compiled(mx::Stream stream) const;

    size_t steps() const { return steps_.size(); }

private:
    /// Values are numbered: the inputs, the constants, and then each step's results.
    struct Step {
        std::shared_ptr<mx::Primitive> primitive;
        std::vector<size_t> operands;
        std::vector<mx::Shape> shapes;
        std::vector<mx::Dtype> dtypes;
    };

    /// From the inputs and the constants.
    Arrays build(Arrays values) const;

    /// Stand-ins with no values.
    Arrays inputs_;
    Arrays constants_;
    std::vector<Step> steps_;
    std::vector<size_t> outputs_;
};

} // namespace tenon_mlx
