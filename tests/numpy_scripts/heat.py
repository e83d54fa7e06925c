"""The heat equation on a plate with a hot disc, by explicit finite differences."""

import numpy as np

n, diffusivity, steps = 48, 0.7, 60
x = np.linspace(-1, 1, n)
dx = x[1] - x[0]
dt = 0.2 * dx**2 / diffusivity
X, Y = np.meshgrid(x, x)

u = np.zeros((n, n), dtype=float)
u[np.sqrt((X - 0.2) ** 2 + Y**2) < 0.3] = 100.0
u[0, :] = 20 * np.sin(np.pi * x) ** 2

peaks = []
for step in range(steps):
    old = u.copy()
    laplacian = (
        old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2] - 4 * old[1:-1, 1:-1]
    )
    u[1:-1, 1:-1] += diffusivity * dt / dx**2 * laplacian
    u[:, 0], u[:, -1] = u[:, 1], u[:, -2]
    if step % 20 == 0:
        peaks.append(u.max())
        print(f"step {step}: peak {u.max():.3f}, change {np.abs(u - old).max():.3e}")

down, across = np.gradient(u, dx)
row, column = np.unravel_index(u.argmax(), u.shape)
print(f"hottest at ({row}, {column}), median {np.median(u):.3f}")
print(f"heat {np.trapezoid(np.trapezoid(u, x), x):.3f}, flux {np.hypot(down, across).mean():.3f}")
result = np.concatenate([u.ravel(), np.array(peaks)])
