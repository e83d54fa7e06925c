"""Softened gravity between all pairs of bodies, by leapfrog steps."""

import numpy as np

np.random.seed(17)
n, dt, softening = 40, 0.01, 0.1
mass = 0.5 + np.random.rand(n)
position = np.random.randn(n, 3)
velocity = np.random.randn(n, 3)
velocity -= np.average(velocity, axis=0, weights=mass)


def acceleration(position):
    gap = position[np.newaxis, :, :] - position[:, np.newaxis, :]
    pull = (np.einsum("ijk,ijk->ij", gap, gap) + softening**2) ** -1.5
    np.fill_diagonal(pull, 0)
    return (gap * (pull * mass)[..., None]).sum(axis=1)


def energy():
    distance = np.linalg.norm(position[:, None] - position, axis=-1)
    pairs = np.outer(mass, mass) / np.sqrt(distance**2 + softening**2)
    return 0.5 * mass.dot((velocity**2).sum(1)) - pairs[np.triu_indices(n, 1)].sum()


start, force = energy(), acceleration(position)
for _ in range(25):
    velocity += force * dt / 2
    position += velocity * dt
    force = acceleration(position)
    velocity += force * dt / 2

spin = np.cross(position, mass.reshape(-1, 1) * velocity).sum(0)
assert np.allclose(mass @ velocity, 0, atol=1e-3)
print(f"energy {start:.2f} -> {energy():.2f}, angular momentum {np.linalg.norm(spin):.2f}")
print(f"half of the bodies are within {np.percentile(np.linalg.norm(position, axis=1), 50):.2f}")
result = np.hstack([position, velocity])
