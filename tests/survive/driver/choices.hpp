// Every choice that the driver makes comes from its input. A byte of 0, which is all there is past
// the input's end, gives the plainest one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace survive {

using Bytes = std::vector<uint8_t>;

struct Input {
    const uint8_t *next = nullptr, *end = nullptr;
    // Of 256 arguments, how many are wrong on purpose.
    unsigned mischief = 0;
};
inline Input input;

inline size_t byte() { return input.next < input.end ? *input.next++ : 0; }

inline size_t below(size_t count) {
    size_t value = byte();
    for (size_t range = 256; range < count; range <<= 8)
        value = value << 8 | byte();
    return count > 0 ? value % count : 0;
}

inline bool one_in(size_t count) { return below(count) == count - 1; }
inline bool wrong() { return input.mischief > 0 && byte() >= 256 - input.mischief; }

template <class T>
T pick(std::initializer_list<T> values) {
    return values.begin()[below(values.size())];
}

template <class T>
T pick(const std::vector<T> &values) {
    return values.empty() ? T{} : values[below(values.size())];
}

inline int64_t integer(int64_t usual) {
    if (!wrong())
        return usual;
    const auto moved = [&](uint64_t by) { return int64_t(uint64_t(usual) + by); };
    return pick<int64_t>({moved(1), moved(-1), 0, -1, 9, -9, INT32_MAX, INT32_MIN, 1LL << 32,
                          1LL << 40, 1LL << 61, 1LL << 62, INT64_MAX, INT64_MIN, INT64_MIN + 1});
}

inline int32_t enumerated(int64_t usual) {
    return int32_t(wrong() && one_in(2) ? int64_t(byte()) : integer(usual));
}

inline double real(double usual) {
    const double infinity = __builtin_inf();
    return wrong() ? pick({0.0, -0.0, -1.0, 5e-324, 1e-40, 1e19, 1e39, 1.7e308, -1.7e308, infinity,
                           -infinity, __builtin_nan("")})
                   : usual;
}

// SplitMix64, for bulk data that the input only seeds.
inline uint64_t next_random(uint64_t &state) {
    uint64_t value = state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

inline Bytes random_bytes(uint64_t seed, size_t count) {
    Bytes bytes(count);
    for (uint8_t &value : bytes)
        value = uint8_t(next_random(seed));
    return bytes;
}

} // namespace survive
