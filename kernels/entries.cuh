// What a sort moves, and how sorted runs of it are merged. The host's half is jobs/sort.rs.
//
// WIDE  whether a key or a position needs more than 32 bits
#pragma once

/// A key and the position that it came from, which breaks ties and so makes the sort stable.
#if WIDE
struct alignas(16) Entry {
    u64 high, low;

    DEVICE static Entry of(u64 key, u64 position) { return {key, position}; }
    DEVICE u64 key() const { return high; }
    DEVICE i64 position() const { return i64(low); }
    DEVICE bool operator<(Entry b) const {
        return high < b.high || (high == b.high && low < b.low);
    }
};
#else
struct Entry {
    u64 bits;

    DEVICE static Entry of(u64 key, u64 position) { return {key << 32 | u32(position)}; }
    DEVICE u64 key() const { return bits >> 32; }
    DEVICE i64 position() const { return u32(bits); }
    DEVICE bool operator<(Entry b) const { return bits < b.bits; }
};
#endif

/// It sorts after every real entry.
DEVICE Entry padding() { return Entry::of(~u64(0), ~u64(0)); }

/// Where a launch puts sorted entries.
struct Target {
    char *data;
    /// The bytes from one to the next.
    i64 step;
    /// Whether only their positions are stored.
    i64 is_result;

    DEVICE void put(i64 offset, i64 number, Entry entry) const {
        char *to = data + offset + number * step;
        if (is_result != 0)
            *reinterpret_cast<i64 *>(to) = entry.position();
        else
            *reinterpret_cast<Entry *>(to) = entry;
    }
};

constexpr int TILE_THREADS = 256;
/// The entries of one thread.
constexpr int EACH = 8;

/// A block's entries, in shared memory. A gap after each thread's keeps them in different banks.
struct Tile {
    Entry slots[TILE_THREADS * (EACH + 1)];

    DEVICE Entry &operator[](int i) { return slots[i + u32(i) / EACH]; }
};

/// How many of the first `count` entries of a merge come from the run `a`.
template <class Entries, class I>
DEVICE I split(Entries &entries, I a, I a_length, I b, I b_length, I count) {
    I low = most<I>(0, count - b_length), high = least(count, a_length);
    while (low < high) {
        const I middle = (low + high) >> 1;
        if (entries[b + count - 1 - middle] < entries[a + middle])
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/// The entries from `first` on in the merge of the runs at `a` and `b`, and padding past its end.
DEVICE void merge(Tile &tile, int a, int a_length, int b, int b_length, int first,
                  Entry (&merged)[EACH]) {
    const int a_end = a + a_length, b_end = b + b_length;
    const int from_a = split(tile, a, a_length, b, b_length, first);
    a += from_a, b += first - from_a;
    Entry x = a < a_end ? tile[a] : padding(), y = b < b_end ? tile[b] : padding();
    UNROLL for (int i = 0; i < EACH; ++i) {
        const bool takes_b = y < x;
        merged[i] = takes_b ? y : x;
        a += int(!takes_b), b += int(takes_b);
        const int at = takes_b ? b : a;
        const Entry next = at < (takes_b ? b_end : a_end) ? tile[at] : padding();
        x = takes_b ? x : next, y = takes_b ? next : y;
    }
}
