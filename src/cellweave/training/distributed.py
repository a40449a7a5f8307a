"""Several processes for one run: a leader, and workers that join each of its fits.

Only the leader reads the input, tracks and writes. The workers are started here for ``devices=N``,
or by ``torchrun``.
"""

import io
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from cellweave.core.errors import CellweaveError, InputError
from cellweave.training.device import choose_device

_LOST = "One of the training processes was lost. Run the same command again to go on."
_LEADER_WAIT = timedelta(minutes=10)
# Workers also wait while the leader reads and reports.
_WORKER_WAIT = timedelta(days=30)


class _World:
    """This process's place. A process group that the user's own script opened is left alone."""

    rank, size = 0, 1


world = _World()


@contextmanager
def on_devices(devices: int = 1, device: str = "auto") -> Iterator[None]:
    """Inside the block, each fit is shared among ``devices`` processes, or all of ``torchrun``'s.

    There, every rank but the first serves the block from here, and then exits.
    """
    size = int(os.environ["WORLD_SIZE"]) if "LOCAL_RANK" in os.environ else 1
    if world.size > 1 or max(size, devices) == 1:
        yield
        return
    if size > 1 and (rank := int(os.environ["RANK"])):
        sys.exit(_serve("env://", rank, size, int(os.environ["LOCAL_RANK"])))
    with ExitStack() as stack:
        address = "env://" if size > 1 else _start_workers(devices, choose_device(device), stack)
        stack.enter_context(_joined(address, 0, size if size > 1 else devices))
        yield
        with suppress(RuntimeError):  # the work is done, whatever has become of a worker
            from_leader(None)


def shared[**P, T](fitting: Callable[P, T]) -> Callable[P, T]:
    """Make the workers call this function too, on copies of its arguments."""

    @wraps(fitting)
    def in_every_process(*in_order: P.args, **named: P.kwargs) -> T:
        if world.size == 1 or world.rank:
            return fitting(*in_order, **named)
        job = io.BytesIO()
        torch.save((in_every_process, in_order, named), job, pickle_protocol=5)
        try:
            from_leader((torch.get_num_threads(), job.getvalue()))
            return fitting(*in_order, **named)
        except RuntimeError as error:
            if not _is_lost_contact(error):
                raise
            raise CellweaveError(_LOST) from None

    return in_every_process


def from_leader(value: Any) -> Any:
    """The leader's ``value``, in every process."""
    box = [value]
    if world.size > 1:
        distributed.broadcast_object_list(box, 0, device=torch.device("cpu"))
    return box[0]


@contextmanager
def _joined(address: str, rank: int, size: int) -> Iterator[None]:
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if has_nccl else "gloo"
    wait = _WORKER_WAIT if rank else _LEADER_WAIT
    if address == "env://":
        distributed.init_process_group(backend, address, wait, size, rank)
    else:  # torch would read a file:// address without decoding it
        store = distributed.FileStore(address, size)
        distributed.init_process_group(backend, None, wait, size, rank, store)
    world.rank, world.size = rank, size
    try:
        yield
    finally:
        world.rank, world.size = 0, 1
        distributed.destroy_process_group()


def _start_workers(size: int, device: torch.device, stack: ExitStack) -> str:
    if device.type != "cpu" and (device.index != 0 or torch.cuda.device_count() < size):
        raise InputError(
            f"devices={size} needs CUDA GPUs 0 to {size - 1}, or device=cpu. This machine shows "
            f"{torch.cuda.device_count()}; choose among GPUs with CUDA_VISIBLE_DEVICES."
        )
    address = str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "meeting"))
    # Nothing outside this machine needs to reach these processes.
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    outputs = []
    for rank in range(1, size):
        script = f"from {__name__} import _work; _work({address!r}, {rank}, {size})"
        # In a session of their own, so that Ctrl-C reaches the leader alone.
        worker = subprocess.Popen(
            [sys.executable, "-P", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        outputs.append(stack.enter_context(worker).stdout)
    # Waiting in torch for a worker that has died cannot be interrupted.
    if not all(output and output.read(1) for output in outputs):
        raise CellweaveError(_LOST)
    return address


def _work(address: str, rank: int, size: int) -> None:
    def end_with_leader() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=end_with_leader, daemon=True).start()
    print("ready", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    _serve(address, rank, size, rank)


def _serve(address: str, rank: int, size: int, gpu: int) -> int:
    """Join the leader's fits until it has no more, and give an exit status."""
    if gpu < torch.cuda.device_count():
        torch.cuda.set_device(gpu)

    def on_own_device(storage: Any, place: str) -> Any:
        return storage.cuda(gpu) if place.startswith("cuda") else storage

    with _joined(address, rank, size):
        try:
            while job := from_leader(None):
                torch.set_num_threads(job[0])
                fitting, in_order, named = torch.load(
                    io.BytesIO(job[1]), on_own_device, weights_only=False
                )
                fitting(*in_order, **named)
        except RuntimeError as error:
            if not _is_lost_contact(error):
                raise
            return 1  # the leader says why
    return 0


def _is_lost_contact(error: RuntimeError) -> bool:
    return isinstance(error, distributed.DistError) or "gloo" in str(error)
