"""Holds the routine table against cuBLAS's headers.

CUBLAS_INCLUDE names the headers of another release; by default they are those beside nvcc.
"""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

import harness

NOT_COVERED = {
    r"Xt\w+": "takes host memory by design",
    r"[SDCZ]rotg|[SD]rotmg": "the legacy forms compute on the host",
    r"Alloc|Free": "reach the allocator through the driver",
    r"[SG]etFixedPointEmulationMantissaBitCountPointer": "only stores or returns a pointer",
    r"Init|Shutdown|Create_v2|Xerbla|SetKernelStream|GetStream_v2|MigrateComputeType"
    r"|[SG]et(PointerMode_v2|AtomicsMode|MathMode|SmCountTarget|LoggerCallback)"
    r"|[SG]et(Emulation\w+|FixedPointEmulation\w+)|LoggerConfigure"
    r"|(Lt)?Get(Version(_v2)?|CudartVersion|Property|Status\w+)"
    r"|Lt(Create|Destroy|Logger\w+|HeuristicsCache\w+|DisableCpu\w+|MatmulAlgo\w+)"
    r"|Lt\w+(Layout|Desc|Preference)(Init(_internal)?|Create|Destroy|[SG]etAttribute)": (
        "touches no device memory"
    ),
}
BYTES = {
    "char": 1,
    "unsigned char": 1,
    "__half": 2,
    "__nv_bfloat16": 2,
    "float": 4,
    "int": 4,
    "double": 8,
    "cuComplex": 8,
    "int64_t": 8,
    "long long int": 8,
    "size_t": 8,
    "cuDoubleComplex": 16,
}
BY_VALUE_IN_FLOAT_REGISTERS = {"float", "double", "cuComplex", "cuDoubleComplex"}
OPAQUE = r"cublas(Lt)?Handle_t|cudaStream_t|cublasLt\w+(Desc|Layout)_t"
# The headers' spellings of what the table calls by one name.
SYNONYMS = {
    "x": "hostptr deviceptr",
    "y": "hostptr deviceptr",
    "side": "mode",
    "stream": "streamid",
    "trans": "transa",
    "batchcount": "batchsize",
    "pivots": "p devipiv",
    "info": "devinfo",
    "hostinfo": "info",
    "index": "result",
    "param": "sparam",
    "computedesc": "transformdesc",
    "algodesc": "algo",
}


def preprocessed(header):
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").parent.parent / "include"
    folder = Path(os.environ.get("CUBLAS_INCLUDE", toolkit))
    command = ["c++", "-E", "-P", "-xc++", f"-I{toolkit}", folder / header]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@functools.cache
def prototypes():
    """Each function's integer and pointer parameters, as (type, stars, const, name)."""
    text = "".join(map(preprocessed, ["cublas.h", "cublasLt.h", "cublasXt.h"]))
    found = {}
    for result, name, parameters in re.findall(r"(\w+)[\s*]+(cublas\w+)\s*\(([^)]*)\)\s*;", text):
        if result == "return":
            continue
        found[name] = []
        for parameter in parameters.split(","):
            *kind, label = [w for w in re.findall(r"\w+", parameter) if w != "const"] or [""]
            kind, stars = " ".join(kind), parameter.count("*") + parameter.count("[")
            if kind and (stars or kind not in BY_VALUE_IN_FLOAT_REGISTERS):
                found[name].append((kind, stars, parameter.split()[0] == "const", label))
    return found


@functools.cache
def table():
    program = harness.BUILD / "programs" / "cublas_list_routines"
    lines = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    rows = [line.split() for line in lines.splitlines()]
    return {name: [word.split(":") for word in words] for name, *words in rows}


def disagreement(symbol, declared, listed):
    kind, stars, const, label = declared
    name, shape, *access = listed
    spellings = [name.lower(), *SYNONYMS.get(name.lower(), "").split()]
    if re.sub("_?array$", "", label.lower()) not in spellings:
        return "name"
    if not stars:
        return shape != ("*" if re.fullmatch(OPAQUE, kind) else str(BYTES.get(kind, 4))) and "size"
    if shape != "*" * stars:
        return "indirection"
    if not access:
        return not (name == "hostInfo" or symbol.startswith("cublasLt")) and "unchecked pointer"
    if (access[0] == "read") != const:
        return "direction"
    return kind != "void" and int(access[1]) != BYTES.get(kind, 4) and "element size"


def test_every_routine_is_covered_or_has_a_reason():
    assert len(prototypes()) > 400
    excused = "cublas(" + "|".join(NOT_COVERED) + ")"
    missing = [n for n in prototypes() if n not in table() and not re.fullmatch(excused, n)]
    assert missing == []


def test_the_table_names_only_real_routines():
    unknown = table().keys() - prototypes().keys()
    assert not unknown or "CUBLAS_INCLUDE" in os.environ


def test_parameters_match_the_prototypes():
    wrong = [
        (symbol, listed[0], problem)
        for symbol in sorted(table().keys() & prototypes().keys())
        for declared, listed in zip(prototypes()[symbol], table()[symbol], strict=True)
        if (problem := disagreement(symbol, declared, listed))
    ]
    assert wrong == []
