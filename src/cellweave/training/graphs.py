"""Recording work on a GPU as CUDA graphs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor

Work = Callable[[], Tensor]


class Recorder:
    """Its graphs share their memory, so a replay's result holds only until the next replay."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()

    def run(self, work: Work) -> Tensor:
        """Do the work on the recording stream, which sets up what libraries cannot in a graph."""
        with self._aside():
            return work()

    def record(self, work: Work) -> Work:
        """A function that does the work. Recording alone computes nothing."""
        graph, gpu = torch.cuda.CUDAGraph(), self._stream.device.index
        generator = torch.cuda.default_generators[gpu]
        before = generator.clone_state()
        try:
            # The rules of recording are not to bind the program's other threads.
            with self._aside(), torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                result = work()
        except RuntimeError:
            # A broken recording can leave the generator and the allocator as if it were going on.
            generator.graphsafe_set_state(before)
            with suppress(RuntimeError):
                graph.reset()
            raise

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay

    @contextmanager
    def _aside(self) -> Iterator[None]:
        usual = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(usual)
        try:
            with torch.cuda.device(self._stream.device), torch.cuda.stream(self._stream):
                yield
        finally:
            usual.wait_stream(self._stream)
