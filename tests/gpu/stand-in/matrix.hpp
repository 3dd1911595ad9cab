// AMD's matrix instructions for 16 × 16 × 16 products, each with its own layout of
// lanes. Only the kernels that name one get this text. With TENON_STAND_IN_WRONG_LAYOUT set, the
// sums come out transposed, as they would if we had a layout wrong.

extern "C" char *getenv(const char *) noexcept;

namespace stand_in {

/// On gfx90a, the instructions for 16 bits take subnormal operands and sums as zero.
inline float flushed(float x, [[maybe_unused]] float least_normal) {
#if defined(__gfx90a__)
    return __builtin_fabsf(x) < least_normal ? 0 : x;
#else
    return x;
#endif
}

inline float widened(float x) { return x; }
inline float widened(_Float16 x) { return flushed(x, 0x1p-14F); }
inline float widened(short bf16) {
    return flushed(__uint_as_float(unsigned(bf16) << 16), 0x1p-126F);
}

/// A lane holds a run of row `lane % 16` of `a`, and of that column of `b` and of the sums.
/// `row_of(i)` is the row of its sum `i`.
template <class Items, class Sums, class Row>
__attribute__((noinline)) Sums multiply(Items a, Items b, Sums sums, Row row_of) {
    constexpr int run = sizeof(Items) / sizeof(a[0]), parts = run == 1 ? 4 : 16 / run;
    struct Share {
        float a[run], b[run];
    } own;
    for (int i = 0; i < run; i++) {
        own.a[i] = widened(a[i]), own.b[i] = widened(b[i]);
    }
    const Offers *offers = offer(own);
    if (offers->present != ~0ULL >> (64 - warpSize) || warpSize * sizeof(Sums) != 1024) {
        stand_in_module.stop("a matrix instruction without its whole wave", 0);
    }
    static int is_wrong = -1;
    is_wrong = is_wrong < 0 ? getenv("TENON_STAND_IN_WRONG_LAYOUT") != nullptr : is_wrong;
    // Where a lane holds a whole row, each half of the wave works from its own copy.
    const unsigned first = run == 16 ? __lane_id() / 16 * 16 : 0;
    for (int i = 0; i < int(sizeof(Sums) / 4); i++) {
        const unsigned row = is_wrong ? __lane_id() % 16 : row_of(i);
        const unsigned column = is_wrong ? row_of(i) : __lane_id() % 16;
        float sum = sums[i];
        for (int part = 0; part < parts; part++) {
            const auto &x =
                *reinterpret_cast<const Share *>(offers->of_lane[first + 16 * part + row]);
            const auto &y =
                *reinterpret_cast<const Share *>(offers->of_lane[first + 16 * part + column]);
            for (int k = 0; k < run; k++) {
                sum += x.a[k] * y.b[k];
            }
        }
        sums[i] = run == 1 ? sum : flushed(sum, 0x1p-126F);
    }
    return sums;
}

} // namespace stand_in

#define STAND_IN_MATRIX(name, row)                                                                 \
    template <class Items, class Sums, class... Modifiers>                                         \
    inline Sums __builtin_amdgcn_##name(Items a, Items b, Sums sums, Modifiers...) {               \
        return stand_in::multiply(a, b, sums, [](int i) { return (row); });                        \
    }
#if defined(__gfx90a__) || defined(__gfx942__)
STAND_IN_MATRIX(mfma_f32_16x16x16f16, __lane_id() / 16 * 4 + i)
STAND_IN_MATRIX(mfma_f32_16x16x16bf16_1k, __lane_id() / 16 * 4 + i)
template <class Sums>
inline Sums __builtin_amdgcn_mfma_f32_16x16x4f32(float a, float b, Sums sums, int, int, int) {
    return stand_in::multiply<const float(&)[1]>({a}, {b}, sums,
                                                 [](int i) { return __lane_id() / 16 * 4 + i; });
}
#elif defined(__gfx1100__)
STAND_IN_MATRIX(wmma_f32_16x16x16_f16_w32, 2 * i + __lane_id() / 16)
STAND_IN_MATRIX(wmma_f32_16x16x16_bf16_w32, 2 * i + __lane_id() / 16)
#elif defined(__gfx1200__)
STAND_IN_MATRIX(wmma_f32_16x16x16_f16_w32_gfx12, __lane_id() / 16 * 8 + i)
STAND_IN_MATRIX(wmma_f32_16x16x16_bf16_w32_gfx12, __lane_id() / 16 * 8 + i)
#endif
