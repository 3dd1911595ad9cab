/* Ranks the pages of a small web by their links. The loop writes into tensors made before it. */
#include <tenon.h>

#include <stdio.h>
#include <stdlib.h>

enum { A, B, C, D, E, F, G, H, I, J, K, PAGES };
enum { SHOWN = 6, MOST_ROUNDS = 1000 };

/* From, to. A links to no page. */
static const int32_t links[][2] = {{B, C}, {C, B}, {D, A}, {D, B}, {E, B}, {E, D},
                                   {E, F}, {F, B}, {F, E}, {G, B}, {G, E}, {H, B},
                                   {H, E}, {I, B}, {I, E}, {J, E}, {K, E}};

/* The chance that a reader follows a link, and does not jump to any page at all. */
static const double damping = 0.85;

static void check(tenon_status status) {
    if (status != TENON_OK) {
        fprintf(stderr, "%s\n", tenon_last_error());
        exit(1);
    }
}

/* into = a OP number */
static void with_number(tenon_op op, tenon_tensor a, double number, tenon_tensor into) {
    tenon_tensor b;
    check(tenon_scalar_f64(number, &b));
    check(tenon_binary(op, a, b, into, NULL));
    tenon_tensor_free(b);
}

static double sum_of(tenon_tensor x) {
    tenon_tensor sum;
    double value;
    check(tenon_reduce(TENON_OP_SUM, x, NULL, 0, false, TENON_NEW, &sum));
    check(tenon_tensor_read(sum, &value, sizeof value));
    tenon_tensor_free(sum);
    return value;
}

static tenon_tensor vector(tenon_backend backend, int64_t size, double value) {
    tenon_tensor x;
    check(tenon_full(backend, TENON_F64, &size, 1, value, TENON_NEW, &x));
    return x;
}

/* `from` and `to` are the two ends of each link. The ranks sum to 1. */
static tenon_tensor pagerank(tenon_tensor from, tenon_tensor to, int64_t pages) {
    tenon_backend backend;
    int64_t count;
    check(tenon_tensor_backend(from, &backend));
    check(tenon_tensor_axis_size(from, 0, &count));
    const tenon_tensor ranks = vector(backend, pages, 1.0 / (double)pages),
                       next = vector(backend, pages, 0), flows = vector(backend, count, 1);

    /* How many links share the rank of each link's page. */
    tenon_tensor siblings;
    check(tenon_scatter_add(next, from, flows, 0, next, NULL));
    check(tenon_take(next, from, 0, TENON_NEW, &siblings));

    double change = 1;
    for (int round = 0; round < MOST_ROUNDS && change > 1e-10; ++round) {
        check(tenon_take(ranks, from, 0, flows, NULL));
        check(tenon_binary(TENON_OP_DIV, flows, siblings, flows, NULL));
        with_number(TENON_OP_MUL, flows, damping, flows);
        /* What follows no link is spread over all pages. */
        const double spread = (1 - sum_of(flows)) / (double)pages;
        check(tenon_full(backend, TENON_F64, &pages, 1, spread, next, NULL));
        check(tenon_scatter_add(next, to, flows, 0, next, NULL));

        check(tenon_binary(TENON_OP_SUB, ranks, next, ranks, NULL));
        check(tenon_unary(TENON_OP_ABS, ranks, ranks, NULL));
        change = sum_of(ranks);
        check(tenon_assign(next, ranks));
    }
    tenon_tensor_free(siblings);
    tenon_tensor_free(flows);
    tenon_tensor_free(next);
    return ranks;
}

int main(int argc, char **argv) {
    const int64_t shape[] = {sizeof links / sizeof links[0], 2};
    tenon_backend backend;
    tenon_tensor table, from, to, best, places;
    check(tenon_backend_open(argc > 1 ? argv[1] : "cpu", &backend));
    check(tenon_tensor_from(backend, TENON_I32, shape, 2, links, sizeof links, &table));
    check(tenon_select(table, 1, 0, &from));
    check(tenon_select(table, 1, 1, &to));

    const tenon_tensor ranks = pagerank(from, to, PAGES);
    double shares[SHOWN];
    int64_t pages[SHOWN];
    check(tenon_top_k(ranks, SHOWN, 0, true, TENON_NEW, &best, TENON_NEW, &places));
    check(tenon_tensor_read(best, shares, sizeof shares));
    check(tenon_tensor_read(places, pages, sizeof pages));
    for (int i = 0; i < SHOWN; ++i)
        printf("%c %4.1f%%\n", (char)('A' + pages[i]), 100 * shares[i]);

    const tenon_tensor all[] = {table, from, to, ranks, best, places};
    for (size_t i = 0; i < sizeof all / sizeof all[0]; ++i)
        tenon_tensor_free(all[i]);
    return 0;
}
