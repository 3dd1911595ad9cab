// OpenBLAS: f32 and f64 products.
#include <cblas.h>
#include <omp.h>

#include <cstdint>
#include <string>
#include <vector>

#include "harness/contender.hpp"

namespace bench {
namespace {

template <typename T>
struct Blas;

template <>
struct Blas<float> {
    static constexpr auto gemm = cblas_sgemm;
    static constexpr auto gemv = cblas_sgemv;
};

template <>
struct Blas<double> {
    static constexpr auto gemm = cblas_dgemm;
    static constexpr auto gemv = cblas_dgemv;
};

// One operand as it is stored.
struct Matrix {
    blasint rows;
    blasint columns;
    bool transposed;

    Matrix(std::int64_t logical_rows, std::int64_t logical_columns, bool is_transposed)
        : rows(static_cast<blasint>(is_transposed ? logical_columns : logical_rows)),
          columns(static_cast<blasint>(is_transposed ? logical_rows : logical_columns)),
          transposed(is_transposed) {}
};

CBLAS_TRANSPOSE flag(bool transposed) { return transposed ? CblasTrans : CblasNoTrans; }

template <typename T>
void multiply(const Product &p, const Matrix &left, const T *a, const Matrix &right, const T *b,
              T *c) {
    if (p.m == 1) {
        Blas<T>::gemv(CblasRowMajor, flag(!right.transposed), right.rows, right.columns, 1, b,
                      right.columns, a, 1, 0, c, 1);
    } else if (p.n == 1) {
        Blas<T>::gemv(CblasRowMajor, flag(left.transposed), left.rows, left.columns, 1, a,
                      left.columns, b, 1, 0, c, 1);
    } else {
        const auto n = static_cast<blasint>(p.n);
        Blas<T>::gemm(CblasRowMajor, flag(left.transposed), flag(right.transposed),
                      static_cast<blasint>(p.m), n, static_cast<blasint>(p.k), 1, a, left.columns,
                      b, right.columns, 0, c, n);
    }
}

template <typename T>
Trial product(const Problem &problem) {
    const Work &work = problem.work;
    const Product p = product_of(work);
    const Matrix left(p.m, p.k, work.transpose_a);
    const Matrix right(p.k, p.n, work.transpose_b || work.op == Op::linear);
    const Array a = problem.inputs[0];
    const Array c = problem.blank_result();
    const auto use = [=](const Array &b) {
        for (std::int64_t i = 0; i < p.batch; ++i) {
            multiply(p, left, a.data<T>() + i * p.m * p.k, right, b.data<T>() + i * p.k * p.n,
                     c.data<T>() + i * p.m * p.n);
        }
    };
    return {"", in_rotation(problem.weights, use), holding(c)};
}

std::vector<Trial> trials(const Problem &problem) {
    const Work &work = problem.work;
    if ((work.op != Op::matmul && work.op != Op::linear) || work.other_dtype != work.dtype) {
        return {};
    }
    switch (work.dtype) {
    case Dtype::f32:
        return {product<float>(problem)};
    case Dtype::f64:
        return {product<double>(problem)};
    default:
        return {};
    }
}

} // namespace

Contender openblas_contender(int threads) {
    // After openblas_set_num_threads, OpenBLAS would split work even inside a parallel region, and
    // deadlock in PyTorch's attention.
    omp_set_num_threads(threads);
    const std::string config = openblas_get_config(); // "OpenBLAS 0.3.34 DYNAMIC_ARCH ..."
    const std::size_t start = config.find(' ') + 1;
    const std::string version = config.substr(start, config.find(' ', start) - start);
    return {"OpenBLAS", version + ", " + openblas_get_corename() + " kernels", trials};
}

} // namespace bench
