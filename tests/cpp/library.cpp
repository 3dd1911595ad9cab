// Errors, backends and dtypes, through the C++ binding.
#include "support.hpp"

#include <cstdlib>

TEST_CASE("an error carries the status and the message") {
    CHECK(failure([] { matmul(zeros({2, 3}), zeros({4, 2})); }) == Status::shape);
    CHECK_THROWS_WITH_AS(matmul(zeros({2, 3}), zeros({4, 2})),
                         "matmul: a is [2, 3] and b is [4, 2]; inner sizes 3 and 4 differ",
                         std::runtime_error);
    CHECK(failure([] { check(tenon_synchronize(0)); }) == Status::handle);
    CHECK(text(Status::shape) == "shape");
}

TEST_CASE("dtypes and ops") {
    for (const DType dtype : dtypes())
        CHECK(dtype_from_name(text(dtype)) == dtype);
    CHECK(dtypes().size() >= 15);
    CHECK(text(DType::bf16) == "bf16");
    CHECK(failure([] { dtype_from_name("f33"); }) == Status::argument);
    CHECK(promote(DType::i8, DType::u8) == DType::i16);
    CHECK(block_size(DType::q4_0).elements == 32);
    CHECK(block_size(DType::q4_0).bytes == 18);
    const std::vector<Op> known = ops();
    CHECK(std::count(known.begin(), known.end(), Op::attention) == 1);
    CHECK(text(Op::rms_norm) == "rms_norm");
    CHECK(op_from_name("rms_norm") == Op::rms_norm);
}

TEST_CASE("a NUL never cuts a text short") {
    using namespace std::string_literals;
    CHECK(failure([] { dtype_from_name("f32\0x"s); }) == Status::argument);
    CHECK(failure([] { Backend("cpu\0x"s).name(); }) == Status::argument);
    CHECK(failure([] { File("absent\0x"s).format(); }) == Status::argument);
    CHECK(failure([] { scheduler::save_trace("no/such/folder\0x"s); }) == Status::argument);
}

TEST_CASE("versions and threads") {
    CHECK(abi_version() >= TENON_ABI_VERSION);
    CHECK(std::string(version()).find('.') != std::string::npos);
    const size_t usual = threads();
    set_threads(usual + 1);
    CHECK(threads() == usual + 1);
    set_threads(0);
    CHECK(threads() == usual);
}

TEST_CASE("backends") {
    const Backend cpu;
    CHECK(cpu == Backend("cpu"));
    CHECK(cpu == Backend::from_handle(cpu.handle()));
    CHECK(cpu != Backend::from_handle(0));
    CHECK(text(cpu) == "cpu");
    CHECK(cpu.info().kind == BackendKind::cpu);
    CHECK(!cpu.info().architecture.empty());
    CHECK(failure([&] { cpu.synchronize(); }) == Status::ok);
    CHECK(failure([] { Backend("abacus").name(); }) == Status::argument);
    CHECK(backends().at(0).name == "cpu");
    for (const BackendInfo &info : backends()) {
        CHECK(info.usable == info.reason.empty());
        CHECK(failure([&] { Backend(info.name).name(); }) ==
              (info.usable ? Status::ok : Status::unavailable));
    }
}

TEST_CASE("capabilities") {
    const Backend cpu;
    CHECK(cpu.supports(Op::linear, {DType::f32, DType::q4_0}, INT64_MAX));
    CHECK(!cpu.supports(Op::add, {DType::q4_0, DType::q4_0}));
    const std::vector<Capability> list = cpu.capabilities();
    const auto add = std::find_if(list.begin(), list.end(),
                                  [](const Capability &entry) { return entry.op == Op::add; });
    REQUIRE(add != list.end());
    CHECK(std::count(add->dtypes.begin(), add->dtypes.end(), DType::f32) == 1);
    CHECK(std::count(add->dtypes.begin(), add->dtypes.end(), DType::q4_0) == 0);
    CHECK(add->max_elements == INT64_MAX);
    CHECK(add->feature.empty());
}

TEST_CASE("memory") {
    const Backend cpu;
    const uint64_t before = cpu.memory().in_use;
    {
        const Tensor x = ones({1 << 20});
        CHECK(cpu.memory().in_use >= before + x.nbytes());
        CHECK(failure([&] { exp(x, into(x)) + (x * 2 + ones({3})); }) == Status::shape);
    }
    CHECK(cpu.memory().in_use == before);
    // Memory checkers run this with the cache off.
    CHECK((cpu.memory().cached > 0) == (std::getenv("TENON_CPU_POOL") == nullptr));
    cpu.trim_memory();
    CHECK(cpu.memory().cached == 0);

    cpu.set_memory_limit(1 << 20);
    CHECK(failure([] { ones({1 << 20}); }) == Status::memory);
    cpu.set_memory_limit(0);
    CHECK(cpu.memory().limit == 0);
}
