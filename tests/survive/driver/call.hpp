// One call: its pointer arguments, which lie against guard pages, and what must hold after it.
#pragma once

#include "choices.hpp"

#include <tenon.h>

namespace survive {

[[noreturn]] void fault(const char *what, const char *detail = "");
#define REQUIRE(condition) ((condition) ? (void)0 : survive::fault("not true: ", #condition))

// Room for an argument, until the step ends.
void *room(size_t bytes);
void forget_arguments();

// Room that the call must leave alone if it fails, or at times NULL. If the call succeeds, the
// handle in it joins `owner`.
void *output(size_t bytes, size_t struct_size = 0, std::vector<uint64_t> *owner = nullptr);
// A copy of the bytes, or at times NULL.
const void *given(const void *data, size_t bytes);
// A copy of a struct, at times with another `struct_size` or with unknown fields.
const void *given_struct(const void *data, size_t bytes);
size_t struct_size(size_t usual);
const char *text(const char *usual);

template <class T>
T *out(size_t count = 1) {
    return static_cast<T *>(output(count * sizeof(T)));
}

inline uint64_t *out(std::vector<uint64_t> &owner) {
    return static_cast<uint64_t *>(output(sizeof(uint64_t), 0, &owner));
}

template <class T>
T *out_struct() {
    const size_t size = struct_size(sizeof(T));
    return static_cast<T *>(output(size >= 8 && size <= 4096 ? size : 8, size));
}

template <class T>
const T *list(const std::vector<T> &values) {
    return static_cast<const T *>(given(values.data(), values.size() * sizeof(T)));
}

template <class T>
const T *options(const T &value) {
    return static_cast<const T *>(given_struct(&value, sizeof value));
}

// Something to do, without std::function's cost in compile time.
template <class Result, class... Arguments>
class Action {
public:
    template <class Body>
    Action(const Body &body)
        : body_(&body), run_([](const void *it, Arguments... arguments) -> Result {
              return (*static_cast<const Body *>(it))(arguments...);
          }) {}
    Result operator()(Arguments... arguments) const { return run_(body_, arguments...); }

private:
    const void *body_;
    Result (*run_)(const void *, Arguments...);
};

using Attempt = Action<tenon_status>;

// If set, it makes each call, by attempts that are each checked.
inline tenon_status (*supervisor)(Attempt) = nullptr;

// It is made before the call's arguments, and so knows which outputs are the call's own.
class Call {
public:
    explicit Call(const char *name);

    template <class... Parameters, class... Arguments>
    tenon_status to(tenon_status (*function)(Parameters...), Arguments... arguments) const {
        return perform([&] { return function(Parameters(arguments)...); });
    }

private:
    tenon_status perform(Attempt attempt) const;

    const char *name_;
    size_t first_output_;
};

#define CALL(function, ...) survive::Call(#function).to(function, __VA_ARGS__)

// For the functions that return a string.
void check_text(const char *name, const char *text);
#define CALL_FOR_TEXT(function, arguments) survive::check_text(#function, function arguments)

struct Tally {
    const char *name;
    uint64_t succeeded, refused;
};
inline std::vector<Tally> tallies;
Tally &tally_of(const char *name);

} // namespace survive
