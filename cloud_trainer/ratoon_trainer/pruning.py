"""Learnt channel masks (paper 2, equations 8 to 10), and the pruning that takes the masked channels out.

A mask sits on the inputs of the convolutions that read a set of channels. So whatever a normalisation adds on the
way is masked too, and taking the channels out changes no output. Channels that are added to others, or
concatenated, have no mask.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx, nn

# Operators that treat each channel apart, and have no parameters.
CHANNELWISE = frozenset(
    {"relu", "relu6", "hardtanh", "hardswish", "silu", "gelu", "dropout", "pad"}
    | {"max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"}
)
STEEPEST = 400.0
# How far a gate, which starts at 1 and closes at 0, can move in one run.
GATE_TRAVEL = 8.0
# From this far into a run the masks are binary and fixed, so that the weights settle around them.
FIXED_FROM = 0.75


@dataclass(frozen=True)
class Channels:
    """By name in the state dict: the tensors with a row for each channel, and the weights with a column for each."""

    count: int
    rows: Sequence[str]
    columns: Sequence[str]


class Masks(nn.Module):
    def __init__(self, backbone: nn.Module, size: int) -> None:
        super().__init__()
        self.channels = _prunable(backbone, size)
        self.gates = nn.ParameterList(torch.ones(one.count) for one in self.channels)
        state = backbone.state_dict()
        self._sizes = [sum(state[name].numel() for name in (*one.rows, *one.columns)) for one in self.channels]
        self._steepness: float | None = None
        self._reached = 0.0
        self.optimiser = torch.optim.Adam([{"params": list(self.gates)}], 0.0, (0.5, 0.99))

    def anneal(self, run: float, epoch: float) -> None:
        """Each epoch starts with all channels half open, and ends with binary masks."""
        # By the share of the run that a step takes, which is larger where time cuts the run short.
        self.optimiser.param_groups[0]["lr"], self._reached = GATE_TRAVEL * (run - self._reached), run
        is_learning = run < FIXED_FROM
        self._steepness = 1 / STEEPEST + (STEEPEST - 1 / STEEPEST) * epoch if is_learning else None

    def kept(self, index: int) -> Tensor:
        gates: Tensor = self.gates[index].detach()
        # With one channel left, a depthwise layer could not be told from a dense one.
        return (gates > 0) | (gates >= gates.sort().values[-2:][0])

    def mask(self, index: int) -> Tensor:
        if self._steepness is None or not self.training:
            return self.kept(index).float()
        # A steep sigmoid has no slope to learn by, so the gradient is that of the plain one.
        gates = self.gates[index]
        plain = torch.sigmoid(gates)
        return torch.sigmoid(self._steepness * gates.detach()) + plain - plain.detach()

    def share(self) -> Tensor:
        """Of the channels, weighted by their weights, those that are open."""
        opened = [size * self.mask(index).mean() for index, size in enumerate(self._sizes)]
        return sum(opened, torch.zeros(())) / max(sum(self._sizes), 1)

    @contextmanager
    def applied(self, backbone: nn.Module) -> Iterator[None]:
        def gate(index: int, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            return inputs[0] * self.mask(index).to(inputs[0].dtype)[:, None, None]

        hooks = [
            backbone.get_submodule(name.removesuffix(".weight")).register_forward_pre_hook(partial(gate, index))
            for index, one in enumerate(self.channels)
            for name in one.columns
        ]
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()

    def pruned(self, backbone: nn.Module) -> dict[str, Tensor]:
        """The backbone's state without the masked channels."""
        state = dict(backbone.state_dict())
        for index, one in enumerate(self.channels):
            state |= {name: state[name][self.kept(index)] for name in one.rows}
            state |= {name: state[name][:, self.kept(index)] for name in one.columns}
        return state


def load(module: nn.Module, state: dict[str, Tensor]) -> None:
    """Loads a state into a module whose layers may be wider or narrower than it."""
    for prefix, layer in module.named_modules():
        own = [*layer.named_parameters(prefix, recurse=False), *layer.named_buffers(prefix, recurse=False)]
        for name, tensor in own:
            if name in state and state[name].shape != tensor.shape:
                tensor.data = torch.empty_like(state[name])
        if isinstance(layer, nn.Conv2d) and len(layer.weight) != layer.out_channels:
            is_depthwise = layer.groups == layer.out_channels > 1
            layer.out_channels = len(layer.weight)
            layer.groups = layer.out_channels if is_depthwise else layer.groups
    module.load_state_dict(state)


def _prunable(backbone: nn.Module, size: int) -> list[Channels]:
    """Follows each dense convolution's output through the traced graph, to the dense convolutions that read it."""
    graph, state = (
        torch.export.export(backbone.eval(), (torch.zeros(2, 3, size, size),)).module().graph,
        backbone.state_dict(),
    )
    found = []
    for maker in (node for node in graph.nodes if _groups(node) == 1 and state.keys() >= set(_tensors(node))):
        rows, columns, users = _tensors(maker), [], list(maker.users)
        count = len(state[rows[0]])
        while users:
            if not state.keys() >= set(_tensors(node := users.pop())):
                break
            if _groups(node) == 1:
                columns += _tensors(node)[:1]
            elif _kind(node) in (*CHANNELWISE, "batch_norm") or (
                _groups(node) == count == len(state[_tensors(node)[0]])
            ):
                rows += _tensors(node)
                users += node.users
            else:
                break
        else:
            found += [Channels(count, rows, columns)] if columns else []
    return found


def _kind(node: fx.Node) -> str:
    """`aten.relu_.default` is `relu`."""
    return str(node.target).removeprefix("aten.").partition(".")[0].rstrip("_") if node.op == "call_function" else ""


def _groups(node: fx.Node) -> Any:
    """None for anything but a convolution with weights of its own."""
    if _kind(node) != "conv2d" or getattr(node.args[1], "op", None) != "get_attr":
        return None
    return node.args[6] if len(node.args) > 6 else 1


def _tensors(node: fx.Node) -> list[str]:
    return [str(one.target) for one in node.all_input_nodes if one.op == "get_attr"]
