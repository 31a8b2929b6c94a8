"""The part of test_paddle.py that imports Paddle."""

import pickle
import sys
from pathlib import Path

import numpy as np
import paddle


def described(value):
    """With each tensor as its dtype's name and its array, so that it can be read without Paddle."""
    if isinstance(value, paddle.Tensor):
        return {"paddle": str(value.dtype), "array": value.numpy()}
    if isinstance(value, dict):
        return type(value)({key: described(item) for key, item in value.items()})
    return type(value)(map(described, value)) if isinstance(value, list | tuple) else value


def load(folder):
    loaded = {path.name: described(paddle.load(str(path))) for path in Path(folder).glob("*.pdparams")}
    Path(folder, "loaded.pkl").write_bytes(pickle.dumps(loaded))


def save_flex(folder):
    state = {"model": {"w": paddle.arange(6.0).reshape([2, 3]).astype("bfloat16")}, "step": paddle.to_tensor(7)}
    paddle.distributed.save_state_dict(state, folder)


def save_again(source, target):
    loaded = paddle.load(source)
    assert np.array_equal(loaded["big"].shape, [3, 2**26 + 1, 2])
    paddle.save(loaded, target, protocol=3)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
