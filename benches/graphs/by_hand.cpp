// Black-Scholes as one loop, which the compiler vectorises with glibc's vector math functions.
// run.sh builds it for this CPU, with -ffast-math and OpenMP.

#include <cmath>

namespace {

template <typename T>
void black_scholes(const T *spot, const T *strike, const T *years, T *call, T *put, long count) {
    const T rate = T(0.02), volatility = T(0.3);
    const auto normal = [](T d) { return std::erf(d * T(M_SQRT1_2)) * T(0.5) + T(0.5); };
#pragma omp parallel for simd
    for (long i = 0; i < count; ++i) {
        const T spread = std::sqrt(years[i]) * volatility;
        const T drift = years[i] * (rate + volatility * volatility / 2);
        const T d = (std::log(spot[i] / strike[i]) + drift) / spread;
        const T discounted = strike[i] * std::exp(years[i] * -rate);
        const T price = spot[i] * normal(d) - discounted * normal(d - spread);
        put[i] = price - spot[i] + discounted;
        call[i] = price;
    }
}

} // namespace

extern "C" void black_scholes_f32(const float *spot, const float *strike, const float *years,
                                  float *call, float *put, long count) {
    black_scholes(spot, strike, years, call, put, count);
}

extern "C" void black_scholes_f64(const double *spot, const double *strike, const double *years,
                                  double *call, double *put, long count) {
    black_scholes(spot, strike, years, call, put, count);
}
