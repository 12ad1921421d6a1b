"""Image processing on uint8 pictures."""

import numpy as np

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])


def to_grey(rgb):
    r, g, b = np.moveaxis(rgb.astype(np.uint16), -1, 0)
    return ((77 * r + 150 * g + 29 * b) >> 8).astype(np.uint8)


def correlate(image, kernel):
    height, width = image.shape
    padded = np.pad(image.astype(float), 1, mode="reflect")
    result = np.zeros((height, width))
    for (i, j), weight in np.ndenumerate(kernel):
        result += weight * padded[i : i + height, j : j + width]
    return result


def sobel_edges(rgb, threshold):
    grey = to_grey(rgb)
    magnitude = np.hypot(correlate(grey, SOBEL), correlate(grey, SOBEL.T))
    edges = np.zeros_like(grey)
    edges[magnitude > threshold] = 255
    return grey, magnitude / magnitude.max(), edges


def equalise_histogram(image):
    cdf = np.bincount(image.ravel(), minlength=256).cumsum()
    darkest = cdf[cdf > 0][0]
    table = (cdf - darkest) * 255 // (image.size - darkest)
    return np.clip(table, 0, 255).astype(np.uint8)[image]


def correct_gamma(image, gammas):
    """Apply each channel's own gamma in place."""
    levels = np.linspace(0, 1, 256)
    for channel, gamma in enumerate(gammas):
        table = np.round(255 * levels ** (1 / gamma)).astype("uint8")
        image[..., channel] = table[image[..., channel]]


def box_blur(image, radius):
    height, width = image.shape
    integral = np.zeros((height + 1, width + 1), dtype=np.int64)
    integral[1:, 1:] = image.cumsum(axis=0).cumsum(axis=1)
    rows, cols = np.arange(height), np.arange(width)
    top, bottom = np.maximum(rows - radius, 0), np.minimum(rows + radius + 1, height)
    left, right = np.maximum(cols - radius, 0), np.minimum(cols + radius + 1, width)
    total = (
        integral[np.ix_(bottom, right)]
        - integral[np.ix_(top, right)]
        - integral[np.ix_(bottom, left)]
        + integral[np.ix_(top, left)]
    )
    area = np.outer(bottom - top, right - left)
    return ((total + area // 2) // area).astype(image.dtype)


def otsu(image):
    counts, _ = np.histogram(image, bins=256, range=(0, 256))
    below = np.cumsum(counts)
    above = image.size - below
    moment = np.cumsum(counts * np.arange(256))
    with np.errstate(divide="ignore", invalid="ignore"):
        gap = moment / below - (moment[-1] - moment) / above
    threshold = np.nan_to_num(below * above * gap**2).argmax()
    foreground = image > threshold
    return threshold, foreground, image[foreground].mean()


def resize_bilinear(image, new_height, new_width):
    height, width = image.shape[:2]
    y = np.linspace(0, height - 1, new_height)
    x = np.linspace(0, width - 1, new_width)
    y0 = np.minimum(y.astype(int), height - 2)
    x0 = np.minimum(x.astype(int), width - 2)
    wy = (y - y0).reshape(-1, 1, 1)
    wx = (x - x0).reshape(1, -1, 1)
    rows = (1 - wy) * image[y0] + wy * image[y0 + 1]
    resized = (1 - wx) * rows[:, x0] + wx * rows[:, x0 + 1]
    return np.rint(resized).astype(np.uint8)


def picture(rng, *shape, low=0, high=256):
    return rng.integers(low, high, shape, dtype=np.uint8)


def blob_on_background(rng):
    image = picture(rng, 19, 23, low=30, high=90)
    image[5:14, 7:18] = picture(rng, 9, 11, low=150, high=220)
    return (image,)


PROGRAMS = {
    sobel_edges: lambda rng: (picture(rng, 13, 17, 3), 200.5),
    equalise_histogram: lambda rng: (picture(rng, 19, 23, low=70, high=160),),
    correct_gamma: lambda rng: (picture(rng, 13, 17, 3), (2.2, 1.8, 0.8)),
    box_blur: lambda rng: (picture(rng, 13, 17), 2),
    otsu: blob_on_background,
    # Weights in thirds and fifths never put a pixel halfway between two levels.
    resize_bilinear: lambda rng: (picture(rng, 13, 17, 3), 19, 21),
}
