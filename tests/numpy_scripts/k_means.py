"""Lloyd's algorithm on three clouds of points."""

import numpy as np

np.random.seed(3)
k = 3
points = np.vstack([np.random.randn(150, 2) + centre for centre in ([0, 0], [6, 1], [2, 7])])
points = (points - points.mean(axis=0)) / points.std(axis=0, ddof=1)
centres = points[np.random.choice(len(points), k, replace=False)]

for iteration in range(50):
    distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
    labels = distances.argmin(axis=1)
    counts = np.bincount(labels, minlength=k)
    sums = np.zeros_like(centres)
    np.add.at(sums, labels, points)
    moved = np.divide(sums, counts[:, None], out=centres.copy(), where=counts[:, None] > 0)
    if np.allclose(moved, centres):
        print(f"converged after {iteration} iterations")
        break
    centres = moved

spreads = np.array([points[labels == cluster].var(axis=0).sum() for cluster in range(k)])
for cluster, count in zip(*np.unique(labels, return_counts=True), strict=True):
    print(f"cluster {cluster}: {count:4d} points, the first is {np.where(labels == cluster)[0][0]}")
print(f"inertia {distances.min(1).sum():.2f}", np.histogram(distances.min(1), bins=4)[0])
result = np.column_stack([centres, spreads])
