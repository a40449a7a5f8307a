"""Where tensors live, and the random and numeric state that training runs under."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cellweave.core.errors import InputError

# torch has one default generator, so threads that seed it take turns.
_GENERATOR = threading.RLock()


def choose_device(name: str) -> torch.device:
    """``auto`` takes a CUDA GPU, then Apple's MPS, then the CPU."""
    available = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    available += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = available[0] if name == "auto" else re.sub("^cuda$", "cuda:0", name.lower())
    if wanted not in available:
        raise InputError(f"There is no device {name!r} here. Choose auto, {', '.join(available)}.")
    return torch.device(wanted)


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def free_gpu_memory(device: torch.device) -> int:
    """Bytes, with those that torch holds and does not use."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Draw from ``seed`` inside the block, and leave the caller's random state as it was."""
    accelerators = [] if device.type == "cpu" else [device]
    with _GENERATOR, torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if accelerators:
            torch.manual_seed(seed)
        yield


def random_state(device: torch.device) -> torch.Tensor:
    if device.type == "cpu":
        return torch.get_rng_state()
    return torch.get_device_module(device).get_rng_state(device)


def set_random_state(device: torch.device, state: torch.Tensor) -> None:
    if device.type == "cpu":
        torch.set_rng_state(state)
    else:
        torch.get_device_module(device).set_rng_state(state, device)


@contextmanager
def sharing_cores(available: int) -> Iterator[None]:
    """Compute on half of the cores, and at most four.

    A step is hundreds of short operations. More threads gain little on them, and all wait for
    any one that loses its core: two runs that each take every core are many times slower.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, min(available // 2, 4, before)))
    try:
        yield
    finally:
        torch.set_num_threads(before)
