"""Estimate what a training step needs, on torch's meta device, where nothing is allocated."""

import ast
import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import psutil
import torch

from ratchet.errors import InputError
from ratchet.value_type import value_type

STATES = {"sgd": 0, "momentum": 1, "adam": 2}  # tensors that the optimizer keeps for each weight
OVERHEAD = 0.2  # temporaries and fragmentation, as a share of the rest


@value_type()
class MemoryEstimate:
    parameters: int
    parts: dict[str, int]  # in bytes, as are the next two
    total: int
    available: int
    device: str
    fits: bool


def call(target: str, arguments: Sequence[str]) -> Any:
    """Run `FILE.py:NAME` with arguments written as Python literals, each perhaps after `name=`.

    Of a loader or a generator, return its first batch.
    """
    file, _, name = target.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"{target} does not name a function or class in a file. Write it like model.py:build.")
    positional, keywords = [], {}
    for argument in arguments:
        keyword, equals, text = argument.partition("=")
        if equals and keyword.isidentifier():
            keywords[keyword] = _literal(text)
        else:
            positional.append(_literal(argument))
    sys.path[:0] = [str(Path(file).resolve().parent), str(Path.cwd())]
    try:
        with redirect_stdout(sys.stderr):
            made = runpy.run_path(file)[name](*positional, **keywords)
            return next(iter(made), None) if isinstance(made, Iterator | torch.utils.data.DataLoader) else made
    except (Exception, SystemExit) as error:
        raise InputError(f"{target} failed with {type(error).__name__}: {error}. Check it and --arg.") from None


def estimate(
    target: str, arguments: Sequence[str], inputs: Sequence[str], optimizer: str, limit: int | None
) -> MemoryEstimate:
    """`inputs` are the model's, like `32,128:int64`. Without a `limit` in bytes, use what is free here."""
    with torch.device("meta"):
        examples = [_example(written) for written in inputs]
        if not isinstance(model := call(target, arguments), torch.nn.Module):
            raise InputError(f"{target} returned a {type(model).__name__}. It must return a torch.nn.Module.")
        activations = _activations(model.to("meta").train(), examples)
    trained = sum(weight.nbytes for weight in model.parameters() if weight.requires_grad)
    parts = {
        "weights": sum(tensor.nbytes for tensor in (*model.parameters(), *model.buffers())),
        "gradients": trained,
        "optimizer": STATES[optimizer] * trained,
        "activations": activations,
    }
    parts["overhead"] = int(OVERHEAD * sum(parts.values()))
    device, available = _free() if limit is None else ("the limit", limit)
    total = sum(parts.values())
    count = sum(weight.numel() for weight in model.parameters())
    return MemoryEstimate(count, parts, total, available, device, total <= available)


def _activations(model: torch.nn.Module, examples: list[torch.Tensor]) -> int:
    """The storage that autograd keeps for the backward pass, and the output, its loss's copy and its gradient."""
    saved = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        saved[id(tensor.untyped_storage())] = tensor.untyped_storage()
        return tensor

    try:
        with redirect_stdout(sys.stderr), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            output = model(*examples)
    except Exception as error:
        raise InputError(
            f"The forward pass failed with {type(error).__name__}: {str(error)[:300].rstrip('.')}. "
            "Check --input; a model that branches on its data cannot be estimated."
        ) from None
    for tensor in (*model.parameters(), *model.buffers()):
        saved.pop(id(tensor.untyped_storage()), None)
    outputs = output.values() if isinstance(output, dict) else output if isinstance(output, list | tuple) else [output]
    kept = sum(storage.nbytes() for storage in saved.values())
    return kept + 3 * sum(tensor.nbytes for tensor in outputs if isinstance(tensor, torch.Tensor))


def _example(written: str) -> torch.Tensor:
    shape, _, dtype = written.partition(":")
    try:
        sizes = [int(size) for size in shape.lower().replace("x", ",").split(",")]
        return torch.zeros(sizes, dtype=getattr(torch, dtype or "float32"))
    except (ValueError, AttributeError, TypeError, RuntimeError):
        raise InputError(f"{written!r} is no input. Write it like 32,3,224,224 or 32,128:int64.") from None


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _free() -> tuple[str, int]:
    if torch.cuda.is_available():
        return "cuda", torch.cuda.mem_get_info()[0]
    if torch.backends.mps.is_available():
        return "mps", torch.mps.recommended_max_memory()
    return "cpu", psutil.virtual_memory().available
