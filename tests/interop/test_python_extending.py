"""Policies and locations written in Python."""

import argparse
import ctypes
import mmap
import struct
from pathlib import Path

import numpy as np
import pytest
import tensorferry as tf
import torch


@pytest.fixture
def with_namespace():
    torch.save({"args": argparse.Namespace(), "w": torch.arange(6.0).reshape(2, 3)}, "a.pt")
    return "a.pt"


def on_argparse(verdict):
    return lambda module, name: verdict if (module, name) == ("argparse", "Namespace") else None


def test_the_policy_with_the_lowest_number_decides(with_namespace):
    context = tf.Context(strict=True)
    context.add_policy("lenient", on_argparse(tf.Verdict.ALLOW), priority=20)
    assert list(tf.open(with_namespace, context=context)) == ["w"]
    context.add_policy("late", on_argparse(tf.Verdict.DENY), priority=30)
    assert list(tf.open(with_namespace, context=context)) == ["w"]
    context.add_policy("early", on_argparse(tf.Verdict.DENY), priority=10)
    with pytest.raises(tf.DeniedError, match=r"argparse\.Namespace"):
        tf.open(with_namespace, context=context)
    assert [one.name for one in context.extensions() if one.kind == "policy"][:3] == ["early", "lenient", "late"]
    assert "early" not in [one.name for one in tf.default_context().extensions()]


@pytest.mark.parametrize("judge", [lambda *_: 1 / 0, lambda *_: True])
def test_a_policy_that_fails_admits_nothing(with_namespace, judge):
    context = tf.Context()
    context.add_policy("broken", judge)
    with pytest.raises(tf.PluginError) as caught:
        tf.open(with_namespace, context=context)
    assert isinstance(caught.value.__cause__, ZeroDivisionError | TypeError)


class Pool(tf.Location):
    def __init__(self, allocate, tag="pool"):
        self.allocate, self.name, self.given, self.sources = allocate, tag, [], []

    def restore(self, tag, source):
        if tag != self.name:
            return None
        memory = self.allocate(source.size)
        source.read_into(memory)
        self.given.append(tf.Tensor(memory))
        self.sources.append(source)
        return memory

    def tag(self, address):
        return self.name if any(tensor.address == address for tensor in self.given) else None


@pytest.mark.parametrize(
    "allocate", [lambda size: mmap.mmap(-1, size), lambda size: torch.empty(size, dtype=torch.uint8)]
)
def test_a_location_holds_what_is_loaded_and_tags_what_is_saved(allocate):
    torch.save({"w": torch.arange(6.0).reshape(2, 3), "b": torch.ones(2)}, "a.pt")
    context, pool = tf.Context(), Pool(allocate)
    context.add_location("pool", pool)
    loaded = tf.load("a.pt", device=lambda info: "pool" if info.name == "w" else "cpu", context=context)
    assert loaded["w"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert [tensor.address for tensor in pool.given] == [loaded["w"].data_ptr()]
    with pytest.raises(tf.InvalidArgumentError, match="after"):
        pool.sources[0].read_into(bytearray(4))

    tf.save(loaded, "b.pt", context=context)
    tags = []
    again = torch.load("b.pt", map_location=lambda storage, tag: tags.append(tag) or storage)
    assert (tags, again["w"].tolist()) == (["pool", "cpu"], loaded["w"].tolist())
    assert tf.load("b.pt", device=None, context=context)["w"].data_ptr() == pool.given[1].address
    assert tf.load("b.pt", device={"pool": "meta"})["w"].is_meta
    with pytest.raises(tf.UnsupportedError, match="'pool'"):
        tf.load("b.pt", device=None)


@pytest.mark.parametrize(("priority", "count"), [(50, 1), (200, 0)])
def test_a_location_goes_before_the_built_in_one_by_priority(priority, count):
    np.savez("a.npz", w=np.ones(3))
    context, pool = tf.Context(), Pool(bytearray, "cpu")
    context.add_location("pool", pool, priority=priority)
    assert tf.load("a.npz", context=context)["w"].tolist() == [1, 1, 1]
    assert len(pool.given) == count


def test_a_location_reads_memory_that_the_host_cannot():
    class Scrambled(tf.Location):
        def tag(self, address):
            return "scrambled"

        def read(self, address, offset, target):
            target[:] = bytes(byte ^ 0xFF for byte in ctypes.string_at(address + offset, len(target)))

    context = tf.Context()
    context.add_location("scrambled", Scrambled())
    tf.save({"w": ~torch.arange(3)}, "a.pt", context=context)
    assert torch.load("a.pt", map_location="cpu")["w"].tolist() == [0, 1, 2]


def test_a_location_cannot_hide_a_bad_checksum_or_give_too_little():
    class Short(tf.Location):
        def restore(self, tag, source):
            return bytes(source.size - 1) if tag == "short" else None

    torch.save({"w": torch.full((9,), 7.0)}, "a.pt")
    context = tf.Context()
    context.add_location("pool", Pool(bytearray))
    context.add_location("short", Short())
    with pytest.raises(tf.ChecksumError):
        tf.load(Path("a.pt").read_bytes().replace(struct.pack("<f", 7), bytes(4), 1), device="pool", context=context)
    with pytest.raises(tf.InvalidArgumentError, match="there are 35"):
        tf.load("a.pt", device="short", context=context)
