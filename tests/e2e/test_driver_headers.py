"""Holds the hooks against cuda.h: that of the newest toolkit, where CI has installed it."""

import re
import shutil
import subprocess
from pathlib import Path

import harness

# A pattern that ends in a wildcard covers calls that are yet to come, so none of those may be one
# that launches a kernel, loads code, moves data or orders work.
NOT_HOOKED = {
    r"(Array3D|(Mipmapped)?Array)(Get\w+|Destroy)|MemcpyAtoA|MemMapArrayAsync"
    r"|Surf(Object|Ref)\w+|TexObject(Get\w+|Destroy)|TexRef\w+": (
        "arrays, surfaces and textures have bounds of their own"
    ),
    r"Checkpoint\w+|Coredump\w+|Logs\w+|UserObject\w+|Get(ErrorName|ErrorString)|DriverGetVersion"
    r"|Occupancy\w+|Device(Get\w*|Set\w+|Can\w+|Total\w+|ComputeCapability|GraphMemTrim)"
    r"|Device(PrimaryCtx(GetState|SetFlags)|(Un)?[Rr]egisterAsyncNotification)|DevResource\w+"
    r"|DevSmResource\w+|(Green)?Ctx(Get|Set)\w+|Ctx(P(op|ush)Current|ResetPersistingL2Cache)"
    r"|Stream(Get\w+|IsCapturing|(Set|Copy)Attributes?)|ThreadExchangeStreamCaptureMode"
    r"|(Func|Kernel)(GetName|Set(Attribute|\w+Config))|Func(IsLoaded|Load)"
    r"|(Module|Library)Get(\w+Count|LoadingMode|SurfRef|TexRef|UnifiedFunction)"
    r"|Graph\w*Get\w+|Graph(DebugDotPrint|NodeFindInClone|Re\w+UserObject|Upload)"
    r"|Mem(Pool)?(Get|Set)(Access|Attribute)|MemGet\w+|MemSetMemPool|TensorMapSetAllocationClass": (
        "asks or sets what no check depends on"
    ),
    r"Ctx(Create|FromGreenCtx)|EventCreate|IpcOpenEventHandle": (
        "its handle is looked into when it is first used"
    ),
    r"Mem(AddressReserve|Release|(Pool)?(Import|Export)\w+ShareableHandle)|Multicast\w+": (
        "its memory is known once cuMemMap maps it"
    ),
    r"Graphics\w+|(Import|Destroy)External\w+|ExternalMemory\w+|LogicalEndpoint\w+"
    r"|FabricCpyBatchAsync|FlushGPUDirectRDMAWrites": "the memory of another API or machine",
    r"Graph(Add|Remove)Dependencies|StreamUpdateCaptureDependencies|GraphConditionalHandleCreate"
    r"|GraphAdd(Empty|Event\w+|ExternalSemaphores\w+|Host|MemFree|BatchMemOp)Node"
    r"|Graph(Exec)?(BatchMemOp|Host|Event\w+|ExternalSemaphores\w+)NodeSet\w+": (
        "order inside a graph is not judged, and such nodes are found when it is instantiated"
    ),
    r"GraphKernelNodeCopyAttributes": "refuses nodes that the device may update",
    r"Mem(Discard\w+|PrefetchBatchAsync|RangeGetAttributes?|HostGet(DevicePointer|Flags))": (
        "moves no data that the program can see"
    ),
    r"MemBatchDecompressAsync": "its ranges are not checked",
    r"Stream(Begin|End)CaptureToCig": "records launches as they are given, for a graphics API",
    r"TensorMapReplaceAddress": "the boxes copied through such a map are checked in the kernel",
    r"ParamSet(f|Size|TexRef)": "gives no pointer",
}
EXPORT = re.compile(r"CUresult\s+(cu\w+)")
ROW = re.compile(r"^CUDAGUARD_\w+_HOOK\((\w+), (?:pt[sd][zs], )?(\w+), (\d+),", re.MULTILINE)
HOOKS = ROW.findall("".join(p.read_text() for p in harness.REPOSITORY.glob("shim/*_hooks.inc")))


def include_folder():
    if (harness.NEWEST_CUDA / "include" / "cuda.h").exists():
        return harness.NEWEST_CUDA / "include"
    return Path(shutil.which("nvcc")).resolve().parent.parent / "include"


def test_every_function_is_hooked_or_has_a_reason():
    command = ["gcc", "-E", "-DCUDA_ENABLE_DEPRECATED", include_folder() / "cuda.h"]
    declared = set(EXPORT.findall(subprocess.check_output(command, text=True)))
    assert len(declared) > 400
    excused = re.compile(f"cu({'|'.join(NOT_HOOKED)})(_v\\d)?")
    left = declared - {symbol for symbol, _, _ in HOOKS}
    assert sorted(name for name in left if not excused.fullmatch(name)) == []


def test_no_hooked_function_has_a_newer_signature():
    text = (include_folder() / "cudaTypedefs.h").read_text()
    newest = {base: int(version) for _, base, version in sorted(HOOKS, key=lambda h: int(h[2]))}
    # A per-thread twin may be younger than its function.
    versions = re.findall(r"\*PFN_(cu\w+)_v(\d+)\)", text)
    assert [v for v in versions if int(v[1]) > newest.get(v[0], int(v[1]))] == []


def test_the_headers_are_no_newer_than_the_release_that_we_claim_to_know():
    header = re.search(r"define CUDA_VERSION (\d+)", (include_folder() / "cuda.h").read_text())
    claim = (harness.REPOSITORY / "shim" / "driver_types.h").read_text()
    assert int(header[1]) <= int(re.search(r"kNewestKnownCuda = (\d+)", claim)[1])
