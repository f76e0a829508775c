"""Usage: operator_samples.py SHARD SHARDS

Prints a hash of the results of each of PyTorch's own operator samples, forward and backward.
"""

import hashlib
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

SAMPLES_EACH = 4
# PyTorch documents their gradients as nondeterministic, though a native run seldom shows it.
SUMS_IN_ANY_ORDER = ("upsample", "interpolate", "grid_sample")


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def results_of(operator, dtype):
    backward = operator.supports_autograd and dtype in operator.supported_backward_dtypes("cuda")
    backward &= dtype.is_floating_point
    for _, sample in zip(range(SAMPLES_EACH), operator.sample_inputs("cuda", dtype, backward)):
        outputs = tensors_in(operator(sample.input, *sample.args, **sample.kwargs))
        # Their last outputs are left unwritten unless there is dropout.
        yield from outputs[:2] if operator.name.endswith("attention_forward") else outputs
        inputs = [t for t in tensors_in(sample.input, sample.args) if t.requires_grad]
        losses = [t.sum().abs() for t in outputs if t.requires_grad and not t.is_sparse]
        if inputs and losses:
            gradients = tensors_in(torch.autograd.grad(losses, inputs, allow_unused=True))
            if not any(word in operator.name for word in SUMS_IN_ANY_ORDER):
                yield from gradients


def main(shard, shards):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for operator in op_db[shard::shards]:
        # Special functions are compiled at run time, which takes long and leaves PTX.
        if any(word in operator.name for word in ("empty", "jiterator", "special.")):
            continue
        for dtype in torch.float32, torch.bfloat16, torch.int64:
            if dtype not in operator.supported_dtypes("cuda"):
                continue
            torch.manual_seed(0)
            digest = hashlib.md5()
            try:
                for result in results_of(operator, dtype):
                    digest.update(repr(result.detach().to_dense().cpu().tolist()).encode())
                outcome = digest.hexdigest()[:12]
            except Exception as error:
                outcome = type(error).__name__
            print(f"{operator.name}.{operator.variant_test_name}:{dtype}", outcome, flush=True)


if __name__ == "__main__":
    # Else cuDNN may sum with atomics.
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        main(*map(int, sys.argv[1:]))
