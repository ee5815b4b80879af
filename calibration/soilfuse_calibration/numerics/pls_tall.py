"""PLS cross-validation for many more samples than features: form XᵀX once, and take each fold out of it.

The recursion is Dayal and MacGregor's (1997) second kernel algorithm.
"""

from collections.abc import Callable

import numpy as np

from soilfuse_drivers.scans import Array

# XᵀX loses digits on components whose variance is this far below the total.
_SMALLEST_VARIANCE_SHARE = 3e-9
_BLOCK_VALUES = 20_000
_MOST_COPIED_VALUES = 5_000_000


def cross_validate_tall(centred: Array, targets: Array, components: int, folds: Array, weights: Array) -> Array | None:
    """Predictions (components, samples, targets), or None where rounding would show in them."""
    width = centred.shape[1]
    root = np.sqrt(weights)[:, None]
    mean = targets.mean(axis=0)
    x = centred if (weights == 1).all() else centred * root
    y = (targets - mean) * root
    gram, cross = x.T @ x, y.T @ x
    total, sum_x, sum_y = weights.sum(), root.T @ x, root.T @ y
    floor = _SMALLEST_VARIANCE_SHARE * np.trace(gram)
    predictions = np.empty((components, *targets.shape))
    affordable = (int(folds.max()) + 1) * _MOST_COPIED_VALUES // centred.size
    for members in _equal_folds(folds, max(min(max(_BLOCK_VALUES // cross.size, 10), affordable), 1)):
        removed = x[np.pad(members, ((0, 0), (0, 1)))]  # centring on the training mean takes out one more row
        out_x, out_y, out_root = removed[:, :-1], y[members], root[members].transpose(0, 2, 1)
        count = total - (out_root**2).sum(axis=2, keepdims=True)
        mean_x, mean_y = (sum_x - out_root @ out_x) / count, (sum_y - out_root @ out_y) / count
        removed[:, -1:] = np.sqrt(count) * mean_x
        removed_y = np.concatenate([out_y, np.sqrt(count) * mean_y], axis=1)

        def training_gram(vectors: Array, removed: Array = removed) -> tuple[Array, Array]:
            scores = vectors @ removed.transpose(0, 2, 1)
            whole = (vectors.reshape(-1, width) @ gram).reshape(vectors.shape)
            return whole - scores @ removed, scores

        steps = _steps(training_gram, cross - removed_y.transpose(0, 2, 1) @ removed, components, float(floor))
        if steps is None:
            return None
        paths = np.cumsum(steps[..., :-1] / out_root - steps[..., -1:] / np.sqrt(count), axis=0)
        predictions[:, members] = paths.transpose(0, 1, 3, 2) + mean_y + mean
    return predictions


def _equal_folds(folds: Array, most: int) -> list[Array]:
    """Sample numbers as (folds, size) blocks, each of folds with the same size."""
    order, sizes = np.argsort(folds, kind="stable"), np.bincount(folds)
    starts = np.cumsum(sizes) - sizes
    blocks: list[Array] = []
    for size in np.unique(sizes):
        members = order[starts[sizes == size, None] + np.arange(size)]
        blocks.extend(np.array_split(members, -(-len(members) // most)))
    return blocks


def _steps(
    training_gram: Callable[[Array], tuple[Array, Array]], cross: Array, components: int, floor: float
) -> Array | None:
    """What each component adds to the removed rows' predictions: (components, folds, targets, rows)."""
    rotations = np.zeros((*cross.shape[:2], components, cross.shape[2]))
    loadings = np.zeros_like(rotations)
    steps = []
    for k in range(components):
        overlaps = np.matmul(loadings[:, :, :k], cross[..., None]).swapaxes(2, 3)
        rotation = cross - np.matmul(overlaps, rotations[:, :, :k])[:, :, 0]
        loading, scores = training_gram(rotation)
        square = np.vecdot(rotation, loading)[..., None]
        if not (square[..., 0] > floor * np.vecdot(rotation, rotation)).all():
            return None
        gain = np.vecdot(rotation, cross)[..., None] / square
        cross = cross - gain * loading
        rotations[:, :, k], loadings[:, :, k] = rotation, loading / square
        steps.append(gain * scores)
    return np.array(steps)
