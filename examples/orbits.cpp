// Follows three equal masses round the figure-eight orbit, with broadcasting in place of loops over
// pairs. Given a path, it saves their positions at each step there, as a .npy file.
#include <tenon.hpp>

#include <cstdio>

using namespace tenon;

namespace {

/// From each body to each other, [bodies, bodies, 2].
Tensor gaps(const Tensor &positions) { return positions - positions.unsqueeze(1); }

/// 1 / distance for each pair, and 0 between a body and itself.
Tensor nearness(const Tensor &between) {
    Tensor inverse = rsqrt(sum(between * between, -1));
    inverse.diagonal() = 0;
    return inverse;
}

/// The masses and the constant of gravity are 1.
Tensor accelerations(const Tensor &positions) {
    const Tensor between = gaps(positions);
    return sum(between * pow(nearness(between), 3).unsqueeze(-1), 1);
}

double energy(const Tensor &positions, const Tensor &velocities) {
    return (sum(velocities * velocities) - sum(nearness(gaps(positions)))).item<double>() / 2;
}

void run(const char *path) {
    const double period = 6.32591398;
    const int steps = 1000;
    const Tensor outer = tensor({0.97000436, -0.24308753}), push = tensor({0.93240737, 0.86473146});
    const Tensor start = stack({outer, -outer, 0 * outer});
    const Tensor velocities = stack({push / 2, push / 2, -push});
    std::printf("energy at the start  %.4f\n", energy(start, velocities));

    // Leapfrog steps, which keep the energy from drifting.
    const double dt = period / steps;
    std::vector<Tensor> track{start};
    for (int step = 0; step < steps; ++step) {
        const Tensor halfway = track.back() + dt / 2 * velocities;
        velocities += dt * accelerations(halfway);
        track.push_back(halfway + dt / 2 * velocities);
    }
    const Tensor positions = stack(track), away = max(abs(positions - start), {1, 2});
    std::printf("energy after a lap   %.4f\n", energy(positions[-1], velocities));
    std::printf("farthest from home   %.2f\n", max(away).item<double>());
    std::printf("after a lap          %.2f\n", away[-1].item<double>());
    if (path != nullptr)
        save_npy(path, positions);
}

} // namespace

int main(int argc, char **argv) {
    try {
        run(argc > 1 ? argv[1] : nullptr);
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
