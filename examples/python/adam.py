"""Fits a line with Adam. The step is ordinary code, which `tenon.jit` records and fuses."""

import tenon
from tenon import Tensor

tenon.set_seed(1)
truth = tenon.arange(1, 4, dtype="f32")
# The graph holds these by reference, and repeats the writes to them.
weights, mean, square, steps = tenon.zeros(3), tenon.zeros(3), tenon.zeros(3), tenon.zeros(())


@tenon.jit
def step(rate: Tensor) -> Tensor:
    global weights, mean, square, steps
    x = tenon.normal((64, 3))  # with no seed, each run draws a new batch
    error = x @ (weights - truth)
    gradient = error @ x / 64
    steps += 1
    mean += 0.1 * (gradient - mean)
    square += 0.001 * (gradient * gradient - square)
    spread = tenon.sqrt(square / (1 - 0.999**steps)) + 1e-8
    weights -= rate * mean / (1 - 0.9**steps) / spread
    return tenon.mean(error * error)


for count in range(300):
    # As a number, each rate would have a graph of its own.
    loss = step(tenon.full((), 0.1 * 0.995**count))

print(step.summary())
print("weights", *(f"{it:.2f}" for it in weights.tolist()), f"loss {loss.item():.4f}")
