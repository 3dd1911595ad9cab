// The controls and telemetry of `auto`, through the C++ binding.
#include "support.hpp"

TEST_CASE("auto logs its decisions") {
    const Backend cpu;
    const Tensor x = ones({2, 3}, DType::f32, Backend("auto"));
    scheduler::set_strategy(scheduler::Strategy::cpu_only);
    CHECK(scheduler::strategy() == scheduler::Strategy::cpu_only);
    scheduler::restart_log();
    scheduler::set_profiling(true);
    CHECK(sum(matmul(x, x.transpose())).item<float>() == 12);
    scheduler::set_profiling(false);
    scheduler::set_strategy(scheduler::Strategy::automatic);

    const std::vector<scheduler::Decision> log = scheduler::decisions();
    REQUIRE(log.size() == 2);
    CHECK((log[0].op == Op::matmul && log[0].backend == cpu && log[0].measured > 0));
    CHECK(log[0].shapes == std::vector<Shape>{{2, 3}, {3, 2}, {2, 2}});
    CHECK(log[1].explanation.rfind("sum([2, 2])", 0) == 0);
    CHECK(scheduler::totals(cpu).ops == 2);
    CHECK(scheduler::is_resident(cpu, x));
    CHECK(failure([] { scheduler::save_trace("no/such/folder/trace.json"); }) == Status::io);
}

TEST_CASE("auto estimates from its rates") {
    const Backend cpu;
    scheduler::Rates rates = scheduler::rates(cpu);
    rates.launch = 0;
    rates.throughput = 1e6;
    scheduler::set_rates(cpu, rates);
    const Tensor x = zeros({100, 100});
    CHECK(scheduler::estimate(cpu, Op::matmul, {x, x}).total == doctest::Approx(2));
    scheduler::set_device_limit(0);
    CHECK(scheduler::device_limit() == 0);
    scheduler::calibrate();
    CHECK(scheduler::rates(cpu).throughput > 1e6);
}
