// Cuts f32 values into three bf16 pieces each, so that matrix instructions can multiply them with
// no loss: x = high + (middle + low / 256) / 256. The factors keep subnormal bits in bf16's range.

struct Args {
    /// `matrices` of `length` values, which is a multiple of 4.
    const Pack<float, 4> *from;
    /// For each matrix, its low pieces, then its middle and its high ones.
    Pack<u16, 4> *to;
    i64 matrices, length;
};

KERNEL(256) {
    const i64 fours = a.length / 4;
    NO_UNROLL for (i64 i = thread_number(); i < a.matrices * fours; i += thread_count()) {
        Pack<float, 4> rest = a.from[i];
        const i64 first = i + i / fours * 2 * fours;
        UNROLL for (int piece = 2; piece >= 0; --piece) {
            Pack<u16, 4> upper;
            UNROLL for (int e = 0; e < 4; ++e) {
                const float x = rest.at[e];
                // A NaN may have only low bits.
                upper.at[e] = x == x ? u16(bit_cast<u32>(x) >> 16) : u16(0x7fc0);
                rest.at[e] = fabsf(x) < infinity() ? (x - widen_bf16(upper.at[e])) * 256 : 0;
            }
            a.to[first + piece * fours] = upper;
        }
    }
}
