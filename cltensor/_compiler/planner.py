"""Turns a sketch into a launch plan, within the budget for compilations."""

from dataclasses import replace

from cltensor._compiler.copies import Copies, lower_copies
from cltensor._compiler.elementwise import lower_elementwise
from cltensor._compiler.fusion import fuse
from cltensor._compiler.graph import Matmul
from cltensor._compiler.matmul import lower_matmul
from cltensor._compiler.plan import Draft, Plan
from cltensor._compiler.reduction import TINY, lower_reduction
from cltensor._compiler.siblings import SMALL, merge_siblings
from cltensor._compiler.sketch import Entry
from cltensor._compiler.terms import Product, Work
from cltensor._compiler.values import Graph, rebuild
from cltensor._core.shapes import power_of_two_above
from cltensor._runtime.device import Device, Traits
from cltensor._runtime.programs import program_count

#: Drivers never give back a program's memory. Past this many, only what must be fused is.
PROGRAM_BUDGET = 1000
#: A tiny expression runs this often as single operations before it earns a kernel of its own.
_UNFUSED_RUNS = 2
#: So many small results, as of an optimiser's step, then earn kernels that compute several.
_MANY_SMALL = 16
_MOST_OPERATIONS = 128
#: Past the budget, values up to this size also share their kernels among all layouts.
_SMALL = 1 << 17

#: The device, a sketch's entries, reference counts and roots, and whether roots may stay recorded.
PlanKey = tuple[Device, tuple[Entry, ...], tuple[int, ...], tuple[int, ...], bool]


def make_plan(key: PlanKey, is_hot: bool) -> Plan:
    traits = key[0].traits
    # Some GPUs allow a kernel that needs many registers a smaller group, which only a build shows.
    # NVIDIA's driver reports too small a one for a kernel that names its own.
    while True:
        plan = _plan(key, traits, is_hot)
        allowed = min(plan.exceeded_groups(), default=traits.max_group_size)
        if allowed >= traits.max_group_size or traits.compute_capability:
            return plan
        traits = replace(traits, max_group_size=power_of_two_above(allowed + 1) // 2)


def _plan(key: PlanKey, traits: Traits, is_hot: bool) -> Plan:
    graph, draft = _draft(key, traits, _MOST_OPERATIONS, spare_tiny=not is_hot)
    if draft.is_generic:
        return _accept(graph, draft, _UNFUSED_RUNS)
    most_operations = _MOST_OPERATIONS
    while not draft.fits_device() and most_operations > 1:
        most_operations //= 2
        graph, draft = _draft(key, traits, most_operations)
    if program_count() >= PROGRAM_BUDGET and draft.needs_compiling() and _may_unfuse(graph):
        is_large = any(value.size > _SMALL for value in graph.values)
        graph, draft = _draft(key, traits, 1, is_generic=not is_large)
    may_join = not is_hot and sum(v.size <= SMALL for v in graph.roots) >= _MANY_SMALL
    return _accept(graph, draft, _UNFUSED_RUNS if may_join else None)


def _may_unfuse(graph: Graph) -> bool:
    """Unfused, an expanded value would be stored, and might not fit."""
    return not any(v.is_expanded and not v.is_free and v.size > _SMALL for v in graph.values)


def _draft(
    key: PlanKey,
    traits: Traits,
    most_operations: int,
    spare_tiny: bool = False,
    is_generic: bool = False,
) -> tuple[Graph, Draft]:
    device, entries, references, roots, is_optional = key
    graph = rebuild(entries, references, roots)
    for root in graph.roots:
        root.is_root = not is_optional
        root.is_wanted = True
    draft = Draft(device, traits, graph.input_count, graph.number_count)
    draft.is_generic = is_generic
    if spare_tiny and all(v.size <= TINY and type(v.op) is not Matmul for v in graph.values):
        draft.is_generic, most_operations = True, 1

    kernels = fuse(graph, draft.traits, lambda v: draft.allocate(v.size, v.dtype), most_operations)
    for work in merge_siblings(kernels, graph.input_count, most_operations, not spare_tiny):
        _lower(draft, work)
    return graph, draft


def _lower(draft: Draft, work: Work | Copies) -> None:
    if isinstance(work, Copies):
        lower_copies(draft, work)
        return
    product = next((term for term in work.terms() if isinstance(term, Product)), None)
    if product is not None:
        lower_matmul(draft, work, product)
    elif work.reduced:
        lower_reduction(draft, work)
    else:
        lower_elementwise(draft, work)


def _accept(graph: Graph, draft: Draft, runs: int | None) -> Plan:
    results = [
        (index, value.storage.slot)
        for index, value in enumerate(graph.pending)
        if value.storage is not None and value.is_wanted and not value.is_view
    ]
    return Plan(draft, results, runs)
