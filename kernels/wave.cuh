// Exchanges within a wave, which has WAVE lanes. Every lane of the wave must make the same call.
#pragma once

DEVICE int lane() { return int(threadIdx.x % WAVE); }
DEVICE int wave_number() { return int(threadIdx.x / WAVE); }

/// Passes a value of any type through `exchange`, a word at a time.
template <class T, class Exchange>
DEVICE T by_words(T value, Exchange exchange) {
    constexpr int count = (sizeof(T) + 3) / 4;
    union {
        int words[count];
        T value;
    } both = {};
    both.value = value;
    UNROLL for (int i = 0; i < count; ++i) both.words[i] = exchange(both.words[i]);
    return both.value;
}

/// The value of the lane whose number is this one's xor `mask`.
template <class T>
DEVICE T shuffle_xor(T value, int mask) {
#if TENON_CUDA
    return by_words(value, [=](int word) { return __shfl_xor_sync(~0u, word, mask); });
#else
    return by_words(value, [=](int word) { return __shfl_xor(word, mask); });
#endif
}

/// The value of the lane `source`, which is from 0 up to WAVE.
template <class T>
DEVICE T shuffle(T value, int source) {
#if TENON_CUDA
    return by_words(value, [=](int word) { return __shfl_sync(~0u, word, source); });
#else
    return by_words(value, [=](int word) { return __shfl(word, source); });
#endif
}

/// Combines each run of LANES lanes, a power of two. If `combine` commutes, all get the same bits.
template <int LANES = WAVE, class T, class Combine>
DEVICE T wave_reduce(T value, Combine combine) {
    UNROLL for (int mask = LANES / 2; mask > 0; mask /= 2) {
        value = combine(value, shuffle_xor(value, mask));
    }
    return value;
}

template <int LANES = WAVE, class T>
DEVICE T wave_sum(T value) {
    return wave_reduce<LANES>(value, [](T a, T b) { return a + b; });
}

/// After this, each lane sees what the others of its wave wrote to shared memory before it.
DEVICE void sync_wave() {
#if TENON_CUDA
    __syncwarp();
#else
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#endif
}
