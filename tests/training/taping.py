"""A stand-in for CUDA graphs on the CPU, with their rules.

Recording changes nothing. A replay runs no Python of the step: it repeats the same operations, with
the same constants, on the same memory.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
# These read a value on the host, or bring one from it.
NOT_IN_A_GRAPH = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.lift_fresh}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


def tensors_in(*values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def require_recordable(operation, args):
    kind = operation.overloadpacket
    assert kind not in NOT_IN_A_GRAPH, operation
    if kind in INDEXING:
        assert all(index.dtype != torch.bool for index in tensors_in(args[1])), "a boolean mask"
    else:
        assert torch.Tag.dynamic_output_shape not in operation.tags, operation


class Tape(TorchDispatchMode):
    def __init__(self, breaks_at):
        super().__init__()
        self.calls, self.overwritten, self.breaks_at = [], [], breaks_at

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        require_recordable(operation, args)
        if operation.overloadpacket is self.breaks_at:
            raise RuntimeError("operation not permitted when stream is capturing")
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        given = zip(operation._schema.arguments, args, strict=False)
        written = tensors_in([v for a, v in given if a.alias_info and a.alias_info.is_write])
        self.overwritten += [(tensor.data, tensor.clone()) for tensor in written]
        result = operation(*args, **kwargs)
        call = args, kwargs, [] if written else tensors_in(result)
        self.calls.append((operation, *tree_map_only(torch.Tensor, lambda t: t.data, call)))
        return result


class TapeRecorder:
    def __init__(self, breaks_at=None):
        self.replays, self.breaks_at = 0, breaks_at

    def run(self, work):
        return work()

    def record(self, work):
        tape = Tape(self.breaks_at)
        try:
            with torch.random.fork_rng([]), tape:
                result = work()
        finally:
            for tensor, before in reversed(tape.overwritten):
                tensor.copy_(before)

        def replay():
            self.replays += 1
            for operation, args, kwargs, outputs in tape.calls:
                fresh = tensors_in(operation(*args, **kwargs))
                for output, value in zip(outputs, fresh, strict=False):
                    output.copy_(value)
            return result

        return replay
