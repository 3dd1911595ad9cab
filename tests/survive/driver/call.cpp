#include "call.hpp"

#include "guarded.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace survive {
namespace {

struct Output {
    const uint8_t *data;
    Bytes before;
    std::vector<uint64_t> *owner;
};

const bool is_tracing = std::getenv("TENON_TEST_TRACE") != nullptr;
const char *latest = "no call";
std::vector<Output> outputs;
// Small arguments reuse pages, since mapping one takes longer than most calls.
std::vector<Guarded> small, large;
size_t small_used;

// It allocates nothing, since the heap may be failing.
bool is_untouched(const Output &it) {
    return it.before.empty() || std::memcmp(it.data, it.before.data(), it.before.size()) == 0;
}

} // namespace

void fault(const char *what, const char *detail) {
    std::fprintf(stderr, "fault at %s: %s%s\nlast error: %s\n", latest, what, detail,
                 tenon_last_error());
    std::abort();
}

void *room(size_t bytes) {
    const bool at_start = one_in(8);
    if (bytes > page_bytes()) {
        large.push_back(Guarded::map(bytes, at_start));
        REQUIRE(large.back().data != nullptr);
        return large.back().data;
    }
    if (small_used == small.size())
        small.push_back(Guarded::map(page_bytes(), true));
    uint8_t *page = small[small_used++].data;
    REQUIRE(page != nullptr);
    return at_start ? page : page + page_bytes() - bytes;
}

void forget_arguments() {
    for (const Guarded &memory : large)
        memory.unmap();
    large.clear();
    outputs.clear();
    small_used = 0;
}

void *output(size_t bytes, size_t struct_size, std::vector<uint64_t> *owner) {
    if (wrong())
        return nullptr;
    auto *data = static_cast<uint8_t *>(room(bytes));
    std::memset(data, 0xa5, bytes);
    if (struct_size != 0)
        std::memcpy(data, &struct_size, sizeof struct_size);
    outputs.push_back({data, Bytes(data, data + bytes), owner});
    return data;
}

const void *given(const void *data, size_t bytes) {
    if (wrong())
        return nullptr;
    void *copy = room(bytes);
    return bytes > 0 ? std::memcpy(copy, data, bytes) : copy;
}

size_t struct_size(size_t usual) {
    return wrong() ? pick<size_t>({8, 16, usual - 8, usual + 8, usual - 1, 1, 4096, 4104, SIZE_MAX})
                   : usual;
}

const void *given_struct(const void *data, size_t bytes) {
    const size_t size = struct_size(bytes);
    Bytes copy(static_cast<const uint8_t *>(data), static_cast<const uint8_t *>(data) + bytes);
    copy.resize(size >= 8 && size <= 4096 ? size : 8, size > bytes && one_in(2));
    std::memcpy(copy.data(), &size, sizeof size);
    return given(copy.data(), copy.size());
}

const char *text(const char *usual) {
    if (wrong() && one_in(4)) {
        Bytes endless(5000, pick<uint8_t>({'a', '\n', 0xe2}));
        endless.back() = 0;
        return static_cast<const char *>(given(endless.data(), endless.size()));
    }
    if (wrong())
        usual =
            pick({"", " ", "\xff\xfe", "%s%n", "\"\\\x1b", "cuda:99999999999999999999", "cpu:"});
    return static_cast<const char *>(given(usual, std::strlen(usual) + 1));
}

Tally &tally_of(const char *name) {
    for (Tally &tally : tallies)
        if (std::strcmp(tally.name, name) == 0)
            return tally;
    return tallies.emplace_back(Tally{name, 0, 0});
}

void check_text(const char *name, const char *text) {
    latest = name;
    REQUIRE(text != nullptr && std::strlen(text) < 2048);
    tally_of(name).succeeded++;
}

Call::Call(const char *name) : name_(name), first_output_(outputs.size()) {}

tenon_status Call::perform(Attempt attempt) const {
    const auto checked = [&] {
        latest = name_;
        if (is_tracing)
            std::fprintf(stderr, "%s\n", name_);
        const tenon_status status = attempt();
        if (status == TENON_OK)
            return status;
        if (is_tracing)
            std::fprintf(stderr, "    %s\n", tenon_last_error());
        if (status < 0 || status >= TENON_ERR_INTERNAL || status == TENON_ERR_DEVICE)
            fault("the status is ", tenon_status_name(status));
        REQUIRE(*tenon_last_error() != 0);
        for (size_t i = first_output_; i < outputs.size(); i++)
            if (!is_untouched(outputs[i]))
                fault("a failed call wrote an output");
        return status;
    };
    const tenon_status status = supervisor != nullptr ? supervisor(checked) : checked();
    for (size_t i = first_output_; i < outputs.size() && status == TENON_OK; i++)
        if (outputs[i].owner != nullptr)
            outputs[i].owner->push_back(*reinterpret_cast<const uint64_t *>(outputs[i].data));
    outputs.resize(first_output_);
    (status == TENON_OK ? tally_of(name_).succeeded : tally_of(name_).refused)++;
    return status;
}

} // namespace survive
