// A strided matrix on the device. The host's half is jobs/matrix.rs.
#pragma once

#include "dtype.cuh"

struct Matrix {
    char *data;
    /// In bytes.
    i64 row_step, column_step;
    i32 dtype;
    /// Whether neighbours in memory lie down a column, and not along a row.
    u8 runs_down;
    /// Whether runs have no gaps, and each starts at a multiple of 4 elements, or of 16 bytes.
    u8 has_fours, has_chunks;

    DEVICE char *at(i64 offset, i64 row, i64 column) const {
        return data + offset + row * row_step + column * column_step;
    }
};

/// AMD's compiler moves no instruction past this. Left alone it starts every read of an unrolled
/// loop at once, and spills what it has read.
DEVICE void keep_order() {
#if defined(__AMDGCN__)
    __builtin_amdgcn_sched_barrier(0);
#endif
}

/// `threadIdx.x`, as a new value to AMD's compiler. It would otherwise work out all that follows
/// from that ahead of every loop, and keep it in registers.
DEVICE u32 fresh_thread() {
    u32 number = threadIdx.x;
#if defined(__AMDGCN__)
    asm volatile("" : "+v"(number));
#endif
    return number;
}

/// How many of `size` places are left from `first` on, up to `limit`.
DEVICE int places_left(i64 size, i64 first, int limit) {
    return int(most<i64>(0, least<i64>(limit, size - first)));
}

template <int USUAL, class T>
OUT_OF_LINE void store_each(char *to, i64 step, int dtype, int count, T x, T y, T z, T w) {
    const T values[4] = {x, y, z, w};
    if (dtype == USUAL) {
        UNROLL for (int i = 0; i < 4; ++i) if (i < count) store<USUAL>(to + i * step, 0, values[i]);
        return;
    }
    NO_UNROLL for (int i = 0; i < count; ++i) {
        store(to + i * step, dtype, i == 0 ? x : i == 1 ? y : i == 2 ? z : w);
    }
}

/// Whether four neighbours in a row are one access of DTYPE, which `store_whole` makes.
template <int DTYPE>
DEVICE bool takes_fours(const Matrix &to) {
    return to.dtype == DTYPE && to.has_fours && !to.runs_down;
}

template <int DTYPE, class T>
DEVICE void store_whole(char *place, const Pack<T, 4> &values) {
    Pack<Stored<DTYPE>, 4> stored;
    UNROLL for (int i = 0; i < 4; ++i) stored.at[i] = convert<Stored<DTYPE>>(values.at[i]);
    *reinterpret_cast<Pack<Stored<DTYPE>, 4> *>(place) = stored;
}

/// Stores the first `count` of four neighbours in a row. The dtype USUAL has the fast path.
template <int USUAL, class T>
DEVICE void store_four(const Matrix &to, char *place, int count, const Pack<T, 4> &values) {
    if (count == 4 && takes_fours<USUAL>(to)) {
        store_whole<USUAL>(place, values);
    } else if (count > 0) {
        store_each<USUAL>(place, to.column_step, to.dtype, count, values.at[0], values.at[1],
                          values.at[2], values.at[3]);
    }
}

template <class T>
DEVICE T multiply_add(T x, T y, T sum) {
    if constexpr (is_same<T, float>)
        return fmaf(x, y, sum);
    else if constexpr (is_same<T, double>)
        return fma(x, y, sum);
    else
        return x * y + sum;
}
