// Buffers, failures, threads and the scheduler.
#include "support.hpp"

#include <tenon.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>
#include <sys/mman.h>
#include <unistd.h>

namespace {

constexpr ggml_type f32 = GGML_TYPE_F32, q4_0 = GGML_TYPE_Q4_0;

ggml_backend_buffer_type_t own_type(ggml_backend_t backend) {
    return ggml_backend_get_default_buffer_type(backend);
}

bool is_cpu(ggml_backend_t backend) {
    return ggml_backend_dev_type(ggml_backend_get_device(backend)) ==
           GGML_BACKEND_DEVICE_TYPE_ACCEL;
}

void compute(ggml_backend_t backend, ggml_cgraph *graph) {
    expect(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS,
           "a graph was computed");
}

template <class Pointer>
Pointer extension(ggml_backend_t backend, const char *name) {
    void *function = ggml_backend_reg_get_proc_address(
        ggml_backend_dev_backend_reg(ggml_backend_get_device(backend)), name);
    expect(function != nullptr, std::string("the plugin has ") + name);
    return reinterpret_cast<Pointer>(function);
}

/// "TENON_CUDA1" is "cuda:1".
tenon_backend in_tenon(ggml_backend_t backend) {
    std::string name;
    for (const char letter :
         std::string(ggml_backend_name(backend)).substr(std::strlen("TENON_"))) {
        if (std::isdigit(letter) != 0 && name.find(':') == std::string::npos)
            name += ':';
        name += static_cast<char>(std::tolower(letter));
    }
    tenon_backend device = 0;
    expect(tenon_backend_open(name.c_str(), &device) == TENON_OK, "Tenon has the device");
    return device;
}

int64_t bytes_in_use(ggml_backend_t backend) {
    tenon_memory_info info{};
    info.struct_size = sizeof info;
    expect(tenon_memory_stats(in_tenon(backend), &info) == TENON_OK, "Tenon gave its memory");
    return static_cast<int64_t>(info.in_use);
}

/// In pieces that end inside blocks, before and after the tensor is packed.
void bytes_come_back(ggml_backend_t backend) {
    Graph g(1, false);
    ggml_tensor *w = ggml_new_tensor_2d(g, GGML_TYPE_Q4_K, 512, 70);
    g.place(own_type(backend));
    Bytes held(ggml_nbytes(w));
    const auto write = [&](size_t start, size_t count) {
        std::generate_n(&held[start], count, [&] { return g.number(0, 255); });
        ggml_backend_tensor_set(w, &held[start], start, count);
    };
    for (size_t start = 0; start < held.size(); start += 1001)
        write(start, std::min<size_t>(1001, held.size() - start));
    for (int round = 0; round < 40; ++round) {
        const auto size = static_cast<int64_t>(held.size()), start = g.number(0, size - 1);
        Bytes part(g.number(1, size - start));
        ggml_backend_tensor_get(w, part.data(), start, part.size());
        expect(std::equal(part.begin(), part.end(), &held[start]), "a piece reads back");
        write(start, part.size());
        expect(bytes_of(w) == held, "the whole reads back");
    }
    ggml_backend_tensor_memset(w, 7, 100, 300);
    std::fill_n(&held[100], 300, 7);
    expect(bytes_of(w) == held, "a fill reads back");
    write(0, held.size());
    ggml_backend_buffer_clear(w->buffer, 9);
    expect(bytes_of(w) == Bytes(held.size(), 9), "clearing reaches every byte");
}

/// A product on the scheduler, which lets the plugin keep its translation.
struct Product {
    Product(ggml_backend_t backend, ggml_backend_buffer_type_t type, int64_t rows)
        : weights(2, false), nodes(3, false), cpu(ggml_cpu()),
          w(weights.leaf(q4_0, {1024, 1024, 1, 1})), x(weights.leaf(f32, {1024, rows, 1, 1})),
          y(ggml_mul_mat(nodes, w, x)) {
        weights.place(type);
        ggml_backend_buffer_set_usage(w->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        std::array<ggml_backend_t, 2> backends{backend, cpu.get()};
        scheduler.reset(ggml_backend_sched_new(backends.data(), nullptr, 2, 64, false, true));
        graph = nodes.graph_of(y);
    }

    std::vector<float> run() const {
        expect(ggml_backend_sched_graph_compute(scheduler.get(), graph) == GGML_STATUS_SUCCESS,
               "the scheduler computed the product");
        return values_of(y);
    }

    ggml_backend_t place() const {
        return ggml_backend_sched_get_tensor_backend(scheduler.get(), y);
    }

    Graph weights, nodes;
    ggml_backend_ptr cpu;
    ggml_tensor *w, *x, *y;
    ggml_backend_sched_ptr scheduler;
    ggml_cgraph *graph;
};

/// One huge activation in each block meets a weight of zero. Rounding to 8 bits loses all the rest.
void a_product_keeps_the_precision_asked_for(ggml_backend_t backend) {
    // More rows than are widened at once. With 127 in a block, Q8_0 holds its integers exactly.
    constexpr int64_t depth = 4096, rows = 1024 + 40;
    const auto weight = [](int64_t at) {
        return at % 32 == 0 ? 0.F : at % 32 == 1 ? 127.F : static_cast<float>(at / depth % 5);
    };
    // GGML_PREC_F32, BF16 and F16. The ggml of these tests has no ggml_prec_set_src to store them.
    for (const int32_t rank : {10, 15, 20}) {
        Graph g(4, false);
        ggml_tensor *w = g.leaf(GGML_TYPE_Q8_0, {depth, rows, 1, 1}, weight);
        ggml_tensor *x =
            g.leaf(f32, {depth, 2, 1, 1}, [](int64_t at) { return at % 32 == 0 ? 4096.F : 1.F; });
        ggml_tensor *y = ggml_mul_mat(g, w, x);
        y->op_params[3] = rank;
        g.place(own_type(backend));
        expect(ggml_backend_supports_op(backend, y), "the product is accepted");
        compute(backend, g.graph_of(y));
        const std::vector<float> values = values_of(y);
        for (int64_t at = 0; at < 2 * rows; ++at) {
            const int64_t sum = depth / 32 * (127 + 30 * (at % rows % 5));
            expect(values[at] == static_cast<float>(sum), "each sum is exact");
        }
    }
}

void weights_are_held_once(ggml_backend_t backend) {
    const int64_t before = bytes_in_use(backend);
    {
        const Product product(backend, own_type(backend), 1);
        for (int run = 0; run < first_fused_run; ++run)
            product.run();
        const auto size = static_cast<int64_t>(ggml_nbytes(product.w));
        const int64_t held = bytes_in_use(backend) - before;
        expect(size <= held && held < size * 5 / 4, "Tenon holds one copy");
        if (is_cpu(backend)) {
            // Of the pages that ggml takes for the tensor, all but the last, which `x` shares.
            const int64_t page = sysconf(_SC_PAGESIZE);
            std::vector<unsigned char> resident(size / page + 1);
            expect(mincore(product.w->data, size - page, resident.data()) == 0, "mincore worked");
            expect(std::count(resident.begin(), resident.end(), 1) == 0, "there is no plain copy");
        }
    }
    expect(bytes_in_use(backend) == before, "freeing the buffers frees the memory");
}

void writes_reach_the_next_run(ggml_backend_t backend) {
    std::vector<ggml_backend_buffer_type_t> types{own_type(backend)};
    if (is_cpu(backend))
        types.push_back(ggml_backend_cpu_buffer_type());
    for (ggml_backend_buffer_type_t type : types) {
        const Product product(backend, type, 32);
        const std::vector<float> first = product.run();
        expect(product.place() == backend, "the product is ours");
        const Bytes &whole = product.weights.leaves()[0].second, zeros(product.w->nb[1]);
        ggml_backend_tensor_set(product.w, zeros.data(), 0, zeros.size());
        expect(first[0] != 0 && product.run()[0] == 0, "a new row counts");
        ggml_backend_tensor_memset(product.w, 0, zeros.size(), zeros.size());
        expect(first[1] != 0 && product.run()[1] == 0, "a filled row counts");
        ggml_backend_tensor_set(product.w, whole.data(), 0, whole.size());
        expect(product.run() == first, "the old weights give the old result");
    }
}

/// It keeps the id that the scheduler gave it.
void a_rebuilt_graph_is_translated_again(ggml_backend_t backend) {
    const Product product(backend, own_type(backend), 1);
    product.run();
    compute(backend, product.graph);
    Graph g(8, false);
    ggml_tensor *y = ggml_neg(g, g.leaf(f32, {1, 1, 1, 1}, [](int64_t) { return 3; }));
    g.place(own_type(backend));
    ggml_graph_clear(product.graph);
    ggml_build_forward_expand(product.graph, y);
    compute(backend, product.graph);
    expect(values_of(y)[0] == -3, "the new node was computed");
}

/// Only a result that ggml's allocator owns, and that is no output, may vanish.
void a_repeated_graph_is_fused(ggml_backend_t backend) {
    for (const int kind : {0, 1, 2}) {
        Graph g(11, false);
        ggml_tensor *x = g.leaf(f32, {64, 1, 1, 1}, [](int64_t) { return 1; });
        ggml_tensor *w = g.leaf(f32, {64, 1, 1, 1}, [](int64_t) { return 1; });
        ggml_tensor *between = ggml_scale(g, x, 2), *y = ggml_mul_mat(g, w, between);
        for (ggml_tensor *kept : {x, w, kind == 1 ? between : y})
            ggml_set_output(kept);
        ggml_cgraph *graph = g.graph_of(y);
        if (kind == 2)
            g.place(own_type(backend));
        else
            g.place_tightly(own_type(backend), graph);
        for (int run = 1; run <= first_fused_run + 1; ++run) {
            const std::vector<float> values(64, static_cast<float>(run));
            ggml_backend_tensor_set(x, values.data(), 0, ggml_nbytes(x));
            ggml_backend_tensor_memset(between, 0, 0, ggml_nbytes(between));
            compute(backend, graph);
            expect(values_of(y)[0] == 128 * values[0], "each run reads its own input");
            const bool is_gone = kind == 0 && run >= first_fused_run - 1;
            expect(values_of(between)[0] == (is_gone ? 0 : 2 * values[0]),
                   "a result is written unless nothing may read it");
        }
        const float factor = 3;
        std::memcpy(between->op_params, &factor, sizeof factor);
        compute(backend, graph);
        expect(values_of(y)[0] == 192 * (first_fused_run + 1), "a new parameter counts");
    }
}

/// The keys that it shows are now more and now fewer, and at times have a hole.
void a_fused_graph_follows_its_mask(ggml_backend_t backend) {
    constexpr int64_t keys = 40;
    Graph g(12, false);
    ggml_tensor *q = g.leaf(f32, {32, 1, 1, 1}, [](int64_t) { return 0; });
    ggml_tensor *cache = g.leaf(GGML_TYPE_F16, {32, keys, 1, 1}, [](int64_t i) { return i / 32; });
    ggml_tensor *mask = g.leaf(GGML_TYPE_F16, {keys, 1, 1, 1});
    ggml_tensor *y = ggml_flash_attn_ext(g, q, cache, cache, mask, 1, 0, 0);
    ggml_cgraph *graph = g.graph_of(y);
    g.place(own_type(backend));
    for (int64_t run = 1; run < first_fused_run + 6; ++run) {
        const int64_t first = run % 3 == 0 ? 1 : 0, end = 2 + run * 17 % (keys - 1);
        std::vector<ggml_fp16_t> bias(keys, ggml_fp32_to_fp16(-INFINITY));
        std::fill(bias.begin() + first, bias.begin() + end, 0);
        ggml_backend_tensor_set(mask, bias.data(), 0, ggml_nbytes(mask));
        compute(backend, graph);
        expect(std::abs(2 * values_of(y)[0] - static_cast<float>(first + end - 1)) < 1e-3,
               "the result is the mean of what is shown");
    }
}

/// Each result that is changed in place is made on one side and read on the other.
void work_in_place_follows_its_memory(ggml_backend_t backend) {
    Graph g(10, false), nodes(0, false);
    ggml_tensor *w = g.leaf(f32, {1, 1, 1, 1}, [](int64_t) { return 3; });
    g.place(own_type(backend));
    ggml_backend_buffer_set_usage(w->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_tensor *x = ggml_sum_rows(nodes, ggml_clamp(nodes, ggml_mul(nodes, w, w), 0, 5));
    x = ggml_mul(nodes, ggml_scale_inplace(nodes, x, 2), w);
    const ggml_backend_ptr cpu = ggml_cpu();
    std::array<ggml_backend_t, 2> all{backend, cpu.get()};
    const ggml_backend_sched_ptr scheduler(
        ggml_backend_sched_new(all.data(), nullptr, 2, 64, false, true));
    expect(ggml_backend_sched_graph_compute(scheduler.get(), nodes.graph_of(x)) ==
               GGML_STATUS_SUCCESS,
           "the scheduler computed the graph");
    expect(values_of(x)[0] == 30, "both changes count");
}

void the_host_can_abort(ggml_backend_t backend) {
    const auto set_callback =
        extension<ggml_backend_set_abort_callback_t>(backend, "ggml_backend_set_abort_callback");
    Graph g(9, false);
    ggml_tensor *x = g.leaf(f32, {1, 1, 1, 1}, [](int64_t) { return 1; });
    ggml_cgraph *graph = g.graph_of(ggml_scale_inplace(g, ggml_scale_inplace(g, x, 2), 3));
    g.place(own_type(backend));
    for (int run = 0; run < first_fused_run; ++run)
        compute(backend, graph);
    g.refill();
    int polls = 0;
    set_callback(
        backend, [](void *count) { return ++*static_cast<int *>(count) == 2; }, &polls);
    const ggml_status status = ggml_backend_graph_compute(backend, graph);
    set_callback(backend, nullptr, nullptr);
    expect(status == GGML_STATUS_ABORTED && values_of(x)[0] == 2, "it stopped after one node");
    compute(backend, graph);
    expect(values_of(x)[0] == 12, "the next run is whole");
}

void a_short_product_on_plain_weights_stays(ggml_backend_t backend) {
    const Product product(backend, ggml_backend_cpu_buffer_type(), 1);
    product.run();
    expect(product.place() == product.cpu.get(), "ggml computes it");
}

/// The plugin drops the pages of a mapped model. It must drop no others.
void the_source_keeps_its_bytes(ggml_backend_t backend) {
    Graph g(4, false);
    ggml_tensor *w = g.leaf(q4_0, {1024, 256, 1, 1});
    g.place(own_type(backend));
    const Bytes &bytes = g.leaves()[0].second, other(bytes.size(), 1);
    const std::unique_ptr<FILE, int (*)(FILE *)> file(std::tmpfile(), std::fclose);
    expect(std::fwrite(other.data(), 1, other.size(), file.get()) == other.size() &&
               std::fflush(file.get()) == 0,
           "a file was written");
    for (const int kind : {MAP_PRIVATE, MAP_PRIVATE | MAP_ANONYMOUS, MAP_SHARED}) {
        const int source = (kind & MAP_ANONYMOUS) != 0 ? -1 : fileno(file.get());
        void *data = mmap(nullptr, bytes.size(), PROT_READ | PROT_WRITE, kind, source, 0);
        expect(data != MAP_FAILED, "it was mapped");
        std::memcpy(data, bytes.data(), bytes.size());
        mprotect(data, bytes.size(), PROT_READ);
        ggml_backend_tensor_set(w, data, 0, bytes.size());
        const bool is_kept = std::memcmp(data, bytes.data(), bytes.size()) == 0;
        munmap(data, bytes.size());
        expect(is_kept && bytes_of(w) == bytes, "both have the bytes");
    }
}

void failures_are_statuses(ggml_backend_t backend) {
    for (const size_t bytes : {size_t{1} << 60, SIZE_MAX})
        expect(ggml_backend_alloc_buffer(backend, bytes) == nullptr, "a huge buffer is refused");

    Graph g(5, false);
    ggml_tensor *x = g.leaf(f32, {8, 3, 1, 1});
    ggml_tensor *at = g.leaf(GGML_TYPE_I32, {1, 1, 1, 1}, [](int64_t) { return 3; });
    const std::array<ggml_cgraph *, 2> graphs{
        g.graph_of(ggml_get_rows(g, x, at)),
        g.graph_of(ggml_set_rows(g, x, g.leaf(f32, {8, 1, 1, 1}), at))};
    const auto all_fail = [&](const char *claim) {
        for (ggml_cgraph *graph : graphs)
            expect(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_FAILED, claim);
    };
    all_fail("tensors with no memory fail");
    g.place(own_type(backend));
    all_fail("an index past the end fails");
    expect(bytes_of(x) == g.leaves()[0].second, "nothing was written");
    ggml_backend_tensor_memset(at, 0, 0, ggml_nbytes(at));
    for (ggml_cgraph *graph : graphs)
        compute(backend, graph);
}

void no_memory_is_a_status(ggml_backend_t backend) {
    Graph g(6, false);
    ggml_tensor *w = g.leaf(q4_0, {1024, 64, 1, 1});
    ggml_cgraph *graph = g.graph_of(ggml_mul_mat(g, w, g.leaf(GGML_TYPE_F16, {1024, 64, 1, 1})));
    g.place(own_type(backend));
    const tenon_backend device = in_tenon(backend);
    tenon_memory_set_limit(device, 1);
    const ggml_status status = ggml_backend_graph_compute(backend, graph);
    tenon_memory_set_limit(device, 0);
    expect(status == GGML_STATUS_ALLOC_FAILED, "the status says so");
    compute(backend, graph);
}

/// The plugin has OpenMP's threads sleep during a split that follows one of ggml's.
void splits_take_turns(ggml_backend_t backend) {
    const auto set_threads =
        extension<ggml_backend_set_n_threads_t>(backend, "ggml_backend_set_n_threads");
    const auto run = [&](bool is_reference, int threads) {
        Graph g(7, is_reference), nodes(0, false);
        ggml_tensor *w = g.leaf(f32, {64, 64, 1, 1}), *x = g.leaf(f32, {64, 5, 1, 1});
        g.place(is_reference ? ggml_backend_cpu_buffer_type() : own_type(backend));
        ggml_backend_buffer_set_usage(w->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        for (int layer = 0; layer < 3; ++layer)
            x = ggml_rms_norm(nodes, ggml_mul_mat(nodes, w, ggml_elu(nodes, x)), 1e-5F);
        const ggml_backend_ptr cpu = ggml_cpu();
        ggml_backend_cpu_set_n_threads(cpu.get(), threads);
        set_threads(backend, threads);
        std::array<ggml_backend_t, 2> all{backend, cpu.get()};
        const int skipped = is_reference ? 1 : 0;
        const ggml_backend_sched_ptr scheduler(
            ggml_backend_sched_new(&all.at(skipped), nullptr, 2 - skipped, 64, false, true));
        expect(ggml_backend_sched_graph_compute(scheduler.get(), nodes.graph_of(x)) ==
                   GGML_STATUS_SUCCESS,
               "the scheduler computed the graph");
        expect(is_reference || ggml_backend_sched_get_n_splits(scheduler.get()) == 6,
               "the two alternate");
        return values_of(x);
    };
    const std::vector<float> wanted = run(true, 1);
    for (const int threads : {3, 1}) {
        const std::vector<float> got = run(false, threads);
        const auto is_near = [](float a, float b) { return std::abs(a - b) < 1e-4; };
        expect(std::equal(got.begin(), got.end(), wanted.begin(), is_near), "the result is ggml's");
        size_t count = 0;
        tenon_get_threads(&count);
        expect(!is_cpu(backend) || count == static_cast<size_t>(threads),
               "the count is the host's");
    }
}

} // namespace

const std::vector<Check> protocol_checks = {
    {"bytes come back", bytes_come_back},
    {"a product keeps the precision asked for", a_product_keeps_the_precision_asked_for},
    {"weights are held once", weights_are_held_once},
    {"writes reach the next run", writes_reach_the_next_run},
    {"a rebuilt graph is translated again", a_rebuilt_graph_is_translated_again},
    {"a repeated graph is fused", a_repeated_graph_is_fused},
    {"a fused graph follows its mask", a_fused_graph_follows_its_mask},
    {"work in place follows its memory", work_in_place_follows_its_memory},
    {"the host can abort", the_host_can_abort},
    {"a short product on plain weights stays", a_short_product_on_plain_weights_stays},
    {"the source keeps its bytes", the_source_keeps_its_bytes},
    {"failures are statuses", failures_are_statuses},
    {"no memory is a status", no_memory_is_a_status},
    {"splits take turns", splits_take_turns},
};
