"""Finds the batch norms that can become part of the layer before them, and folds them in."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias, TypeVar
from weakref import ref

from cltensor._api.execution import evaluate
from cltensor._compiler.graph import Node
from cltensor._compiler.tracing import invalidate
from cltensor._compiler.writes import Cell
from cltensor._ops.elementwise import copy
from cltensor._ops.layers.windows import swap_channels
from cltensor._tensor import Tensor, read, wrap
from cltensor.nn._functions.operands import has_channels_last
from cltensor.nn._layers.containers import Sequential
from cltensor.nn._layers.convolution import Conv1d, Conv2d, ConvTranspose2d
from cltensor.nn._layers.dense import Linear
from cltensor.nn._layers.normalization import BatchNorm1d, BatchNorm2d
from cltensor.nn._module import Module

Layer: TypeAlias = Conv1d | Conv2d | ConvTranspose2d | Linear
Norm: TypeAlias = BatchNorm1d | BatchNorm2d
Model = TypeVar("Model", bound=Module)


def fuse_batchnorm(model: Model, *example_inputs: Any) -> Model:
    """Fold each batch norm into the convolution or linear layer that feeds it and nothing else.

    The model must be in eval mode. It is changed in place, and returned. Without inputs, the pairs
    are the neighbours in each `Sequential` that appear nowhere else in the model. With them, the
    model runs once and the pairs are those seen, whatever its `forward` is: pass inputs if that
    calls layers itself, or reaches inside a `Sequential`. What they do not run is left alone.
    """
    for path, module in model.named_modules():
        if isinstance(module, Norm) and module.training:
            raise ValueError(
                f"fuse_batchnorm: the batch norm {path!r} is in training mode: call model.eval()"
            )
    pairs = _observed_pairs(model, example_inputs) if example_inputs else _neighbours(model)
    folded: dict[int, Module] = {}
    for layer, norm, rank in pairs:
        _fold(layer, norm)
        folded[id(norm)] = FoldedBatchNorm(rank).eval()
    for module in model.modules():
        for name, child in module.named_children():
            if id(child) in folded:
                setattr(module, name, folded[id(child)])
    return model


@dataclass(eq=False, repr=False)
class FoldedBatchNorm(Module):
    """Stands where a batch norm was. The fold holds for inputs of `rank` axes, or any if `None`."""

    rank: int | None

    def forward(self, input: Tensor) -> Tensor:
        if self.rank not in (None, input.ndim):
            raise ValueError(
                f"this batch norm was folded for inputs of {self.rank} axes, but got the shape "
                f"{input.shape}: give fuse_batchnorm an example input"
            )
        return input


class _Pair(NamedTuple):
    layer: Layer
    norm: Norm
    #: With how many axes the layer's outputs are the norm's channels; `None` for any number.
    rank: int | None


def _pair(layer: Module, norm: Module) -> _Pair | None:
    """The two, if their arithmetic allows a fold."""
    if not (isinstance(layer, Layer) and isinstance(norm, Norm)):
        return None
    if not (_is_plain(layer) and _is_plain(norm)) or layer.activation is not None:
        return None
    if norm.running_mean is None or norm.running_mean.device is not layer.weight.device:
        return None
    is_last = has_channels_last(norm.layout)
    if isinstance(layer, Linear):
        outputs, rank = layer.out_features, None if is_last else 2
    elif has_channels_last(layer.layout) == is_last:
        outputs, rank = layer.out_channels, None if is_last else layer.weight.ndim
    else:
        return None
    is_possible = outputs == norm.num_features and rank in (None, *norm.ranks)
    return _Pair(layer, norm, rank) if is_possible else None


def _is_plain(module: Module) -> bool:
    """Whether `module` computes what our class does, rather than what an override says."""
    ours = next(c for c in type(module).__mro__ if c.__module__.startswith("cltensor."))
    return "forward" not in vars(module) and all(
        getattr(type(module), name, None) is getattr(ours, name, None)
        for name in ("forward", "__call__")
    )


def _neighbours(model: Module) -> Iterator[_Pair]:
    places = Counter(id(child) for module in model.modules() for child in module.children())
    for module in model.modules():
        if isinstance(module, Sequential) and _is_plain(module):
            for first, second in pairwise(module):
                if places[id(first)] == places[id(second)] == 1 and (pair := _pair(first, second)):
                    yield pair


class _WatchedCell(Cell):
    """A cell that notes every use of its value, through whichever view."""

    def __init__(self, node: Node, uses: list[None]) -> None:
        self.value, self.uses = node, uses

    @property
    def _node(self) -> Node:
        self.uses.append(None)
        return self.value

    @_node.setter
    def _node(self, node: Node) -> None:
        self.uses.append(None)
        self.value = node


def _watched(tensor: Tensor, uses: list[None]) -> Tensor:
    """A stand-in for `tensor` that adds to `uses` whenever anything reads or writes it."""
    stand_in = tensor._viewed(tensor._layout)
    stand_in._view = (_WatchedCell(tensor._cell._node, uses), tensor._layout, True)
    return stand_in


class _Observer:
    """Follows the results and the tensors of layers and batch norms through one run of a model."""

    def __init__(self, modules: list[Module]) -> None:
        self.states = {module: dict(vars(module)) for module in modules}
        #: For each module, every use of its result or tensors that is not a fold's to change.
        self.strays: dict[Module, list[None]] = defaultdict(list)
        #: For each norm, the layer (if any) and the rank behind each of its inputs.
        self.sources: dict[Module, set[tuple[Module | None, int]]] = defaultdict(set)
        self.results: list[tuple[ref[Tensor], ref[Cell], Module]] = []

    def run(self, model: Module, inputs: tuple[Any, ...]) -> None:
        try:
            for module in self.states:
                self._watch(module)
            invalidate()
            result = model(*inputs)
        finally:
            for module in self.states:
                self._release(module)
            invalidate()
        for _, cell, layer in self.results:
            if cell() is not None:  # It is part of the model's result, or was put aside.
                self.strays[layer].append(None)
        del result

    def _watch(self, module: Module) -> None:
        for name, tensor in module._members(Tensor):
            vars(module)[name] = _watched(tensor, self.strays[module])
        vars(module)["forward"] = partial(self._forward, module)

    def _release(self, module: Module) -> None:
        vars(module).pop("forward", None)
        vars(module).update(self.states[module])

    def _forward(self, module: Module, input: Tensor) -> Tensor:
        if isinstance(module, Norm):
            layer = next((layer for seen, _, layer in self.results if seen() is input), None)
            self.sources[module].add((layer, input.ndim))
            if isinstance(cell := input._cell, _WatchedCell) and layer is not None:
                input = wrap(cell.value)._viewed(input._layout)
        self._release(module)
        try:
            result: Tensor = module.forward(input)
        finally:
            self._watch(module)
        if isinstance(module, Layer):
            result = _watched(result, self.strays[module])
            self.results.append((ref(result), ref(result._cell), module))
        return result


def _observed_pairs(model: Module, inputs: tuple[Any, ...]) -> Iterator[_Pair]:
    observer = _Observer(
        [m for m in model.modules() if isinstance(m, Layer | Norm) and _is_plain(m)]
    )
    observer.run(model, inputs)
    readers = Counter(layer for sources in observer.sources.values() for layer, _ in sources)
    for norm, ((layer, rank), *others) in observer.sources.items():
        if layer is None or others or readers[layer] > 1:
            continue
        pair = _pair(layer, norm)
        if (
            pair
            and pair.rank in (None, rank)
            and not (observer.strays[layer] + observer.strays[norm])
        ):
            yield pair


def _fold(layer: Layer, norm: Norm) -> None:
    assert norm.running_mean is not None and norm.running_var is not None
    weight = layer.weight
    if isinstance(layer, ConvTranspose2d):
        weight = wrap(swap_channels(read(weight), layer.groups))
    weight, bias = weight.batchnorm_fuse(
        norm.running_mean,
        norm.running_var,
        gamma=norm.weight,
        beta=norm.bias,
        bias=layer.bias,
        epsilon=norm.eps,
    )
    if isinstance(layer, ConvTranspose2d):
        weight = wrap(copy(swap_channels(read(weight), layer.groups)))
    # New tensors, because another layer may share the old ones.
    layer.weight, layer.bias = weight, bias
    evaluate(weight, bias)
