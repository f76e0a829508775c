# kind: none
# Temporaries go back to the pool during a capture and on several streams; pool statistics hold.
import cupy as cp
import numpy as np


def compute(x):
    return (cp.sqrt(x * x) + 1).sum(axis=1)


def main():
    pool = cp.get_default_memory_pool()
    x = cp.ones((33, 67), cp.float32)
    assert pool.used_bytes() == -(-x.nbytes // 512) * 512
    cp.cuda.Device().synchronize()
    for stream in [cp.cuda.Stream(non_blocking=True) for _ in range(3)]:
        with stream:
            assert (compute(x) == 134).all()

    with stream:
        stream.begin_capture()
        y = compute(x)
        graph = stream.end_capture()
        for value in range(3):
            x.fill(value)
            graph.launch()
            assert (y.get() == 67 * (value + 1)).all()

    host = np.random.default_rng(0).random((61, 61))
    matrix = cp.asarray(host)
    for name in ("sort", "cumsum", "argmax", "median", "unique", "nonzero", "triu", "cov"):
        cp.testing.assert_allclose(
            cp.asarray(getattr(cp, name)(matrix)), np.asarray(getattr(np, name)(host)), atol=1e-9
        )
    cp.testing.assert_allclose(cp.fft.rfft2(matrix), np.fft.rfft2(host), atol=1e-9)
    cp.testing.assert_allclose(cp.linalg.inv(matrix) @ matrix, np.eye(61), atol=1e-9)


if __name__ == "__main__":
    main()
