// Follows a kernel's source, and describes the kernel to the driver.

extern "C" __attribute__((visibility("hidden"))) unsigned char __bss_start[], _end[];

namespace stand_in {

template <class Argument>
Argument argument_of(void (*)(const Argument &));
template <class Argument>
Argument argument_of(void (*)(Argument), ...);

static void run(const void *argument) {
    using Argument = decltype(argument_of(::ENTRY));
    static_assert(sizeof(Argument) == ARGUMENT_BYTES,
                  "the host passes an argument of another size");
    ::ENTRY(*static_cast<const Argument *>(argument));
}

/// The start of what the compiler's sanitizer passes to its handlers.
struct Place {
    const char *file;
    unsigned line;
};

} // namespace stand_in

extern "C" void __ubsan_handle_type_mismatch_v1_abort(void *place, void *) {
    stand_in_module.stop("a misaligned access", static_cast<stand_in::Place *>(place)->line);
}

extern "C" void __ubsan_handle_out_of_bounds_abort(void *place, void *) {
    stand_in_module.stop("an index past an array", static_cast<stand_in::Place *>(place)->line);
}

#define STAND_IN_TEXT(name) #name
#define STAND_IN_NAME(name) STAND_IN_TEXT(name)

stand_in::Module stand_in_module = {
    STAND_IN_NAME(ENTRY), stand_in::run, ARGUMENT_BYTES,           stand_in_launch_bound,
    __bss_start,          _end,          stand_in::dynamic_shared,
};
