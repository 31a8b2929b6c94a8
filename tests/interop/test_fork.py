"""Forked children, such as a DataLoader's workers, with their parent's checkpoints, writers and tasks."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import tensorferry as tf
import torch
from remote_site import serving_a_model, weights

PRELUDE = """
import os, signal, sys, threading, warnings
import tensorferry as tf
warnings.simplefilter("ignore")

def fork(work):
    '''Run it in a child that leaves as a program does, through its finalisers.'''
    if not (child := os.fork()):
        signal.alarm(100)
        work()
        sys.exit(0)
    return child

def join(*children):
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)

expected = tf.load("site/model.safetensors", framework="raw")

def check(checkpoint, names=None):
    for name in names or expected:
        assert bytes(checkpoint[name].data) == bytes(expected[name].data), name
"""


@pytest.fixture
def server(in_own_folder, monkeypatch):
    with serving_a_model(monkeypatch) as running:
        yield running


def run(code):
    """In a process of its own, so that this one's threads and server are not forked."""
    environment = os.environ | {"PYTHONPATH": str(Path(tf.__file__).parents[1])}
    command = [sys.executable, "-S", "-c", PRELUDE + textwrap.dedent(code)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200, check=False)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr


@pytest.mark.parametrize("habit", [{}, {"ranges": False}, {"ETag": None}], ids=["ranges", "no ranges", "no validator"])
def test_children_and_their_parent_read_one_url_at_once(server, habit):
    server.latency = 0.02
    server.fault = lambda handler: handler.send_file(**habit)
    run(f"""
        checkpoint = tf.open("{server.model}", framework="raw", context=tf.Context(memory=1 << 20))
        checkpoint.slice("layers.0.weight")[:8]
        children = [fork(lambda: (check(checkpoint), join(fork(lambda: check(checkpoint))))) for _ in range(2)]
        children.append(fork(checkpoint.close))
        check(checkpoint)
        join(*children)
        check(checkpoint)
    """)


def test_a_child_reads_while_its_parent_has_requests_in_flight(server):
    server.latency = 0.2
    run(f"""
        checkpoint = tf.open("{server.model}", framework="raw")
        blocks = tf.BlockReader(checkpoint, prefetch=True)
        blocks[0]
        join(fork(lambda: (blocks[1], check(checkpoint, ["layers.1.weight", "layers.5.weight"]))), fork(lambda: None))
        blocks[1]
        check(checkpoint, ["layers.1.weight"])
    """)


def test_children_share_a_file_object(server):
    run("""
        checkpoint = tf.open(open("site/model.safetensors", "rb"), framework="raw", context=tf.Context(memory=1 << 16))
        children = [fork(lambda: [check(checkpoint) for _ in range(3)]) for _ in range(3)]
        check(checkpoint)
        join(*children)
    """)


def test_a_childs_exit_leaves_its_parents_writer_and_task(server):
    run("""
        def refuses(call):
            try:
                call()
            except tf.InvalidArgumentError as error:
                assert "forked from" in str(error)
            else:
                raise AssertionError("the child was not refused")

        started, released = threading.Event(), threading.Event()
        task = tf.save_async(expected, "task.pt", progress=lambda *_: (started.set(), released.wait()))
        started.wait()
        try:
            with tf.Writer("out/", max_shard_size=2 << 20) as writer:
                for number, (name, tensor) in enumerate(expected.items()):
                    writer.append(name, tensor)
                    if number == 8:
                        join(fork(lambda: None), fork(lambda: (refuses(writer.finish), refuses(task.result))))
        finally:
            released.set()
        task.result()
        check(tf.open("out", framework="raw"))
        check(tf.open("task.pt", framework="raw"))
    """)


@pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader will create")
def test_the_workers_of_a_data_loader_read_by_url(server):
    class Layers(torch.utils.data.Dataset):
        def __len__(self):
            return len(expected)

        def __getitem__(self, index):
            return checkpoint[f"layers.{index}.weight"]

    expected = weights()
    checkpoint = tf.open(server.model)
    assert torch.equal(checkpoint["layers.0.weight"], expected["layers.0.weight"])
    loader = torch.utils.data.DataLoader(Layers(), None, num_workers=2, multiprocessing_context="fork", timeout=100)
    for actual, wanted in zip(loader, expected.values(), strict=True):
        assert torch.equal(actual, wanted)
