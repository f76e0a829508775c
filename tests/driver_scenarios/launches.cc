// Guards, canaries, streams and graphs.

#include "tests/driver_scenarios/scenario.h"

SCENARIO(WriteIntoSlack) {
  const CUdeviceptr innocent = Allocate(100);
  const CUdeviceptr buffer = Allocate(100);
  CHECK(Store(buffer, 99));
  CHECK(cuCtxSynchronize());
  CHECK(Store(buffer, 100));  // WriteIntoSlack
  CHECK(Store(innocent, 0));
  CHECK(cuCtxSynchronize());
  std::fputs("after the wait\n", stderr);
}

SCENARIO(WriteBeforeStartFoundAtExit) {
  Store(Allocate(100), -1);  // WriteBeforeStartFoundAtExit
}

SCENARIO(WriteIntoSlackLateInALoop) {
  const CUdeviceptr buffer = Allocate(100);
  for (int step = 0; step < 20000; ++step) {
    Store(buffer, step == 19000 ? 100 : 0);  // WriteIntoSlackLateInALoop
    CHECK(cuCtxSynchronize());
  }
  CHECK(cuMemFree(buffer));
}

SCENARIO(FaultBetweenGoodLaunches) {
  const CUdeviceptr buffer = Allocate(512);  // FaultBetweenGoodLaunches allocation
  Load(buffer, 511);
  Load(buffer, 512);  // FaultBetweenGoodLaunches
  Load(buffer, 0);
  cuMemFree(buffer);
}

SCENARIO(FaultFarAway) {
  const CUdeviceptr buffer = Allocate(512);
  Allocate(512);
  Load(buffer, int64_t{12} << 30);  // FaultFarAway
}

SCENARIO(KernelAfterFree) {
  const CUdeviceptr buffer = Allocate(512);
  CHECK(cuMemFree(buffer));  // KernelAfterFree free
  Allocate(512);
  Load(buffer, 0);  // KernelAfterFree
}

SCENARIO(FaultInOneOfTwoStreams) {
  const CUdeviceptr buffer = Allocate(512);
  CUstream streams[] = {NewStream(), NewStream()};
  Load(buffer, 512, streams[0]);  // FaultInOneOfTwoStreams
  Load(buffer, 0, streams[1]);    // FaultInOneOfTwoStreams other
}

SCENARIO(ReadOneAlignmentUnitShort) {
  Load(Allocate(496), 496);  // ReadOneAlignmentUnitShort
}

SCENARIO(ReadBeforeStart) {
  Load(Allocate(512), -1);  // ReadBeforeStart
}

static void FreeOnAnotherStream(bool ordered) {
  CUstream owner = NewStream();
  CUstream worker = NewStream();
  CUevent done = nullptr;
  CUdeviceptr buffer = 0;
  CHECK(cuEventCreate(&done, 0));
  CHECK(cuMemAllocAsync(&buffer, 100, owner));
  CHECK(cuStreamSynchronize(owner));
  CHECK(cuMemsetD8Async(buffer, 0, 100, worker));  // UnorderedFreeAsync
  CHECK(cuEventRecord(done, worker));
  if (ordered) CHECK(cuStreamWaitEvent(owner, done, 0));
  CHECK(cuMemFreeAsync(buffer, owner));
}

SCENARIO(OrderedFreeAsync) { FreeOnAnotherStream(true); }

SCENARIO(UnorderedFreeAsync) { FreeOnAnotherStream(false); }

template <typename Body>
static CUgraphExec Capture(CUstream stream, Body body) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  body();
  CHECK(cuStreamEndCapture(stream, &graph));
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  CHECK(cuGraphDestroy(graph));
  return executable;
}

SCENARIO(FreeDuringCapture) {
  CUstream stream = NewStream();
  const CUdeviceptr buffer = Allocate(100);
  CUgraphExec graph = Capture(stream, [&] {
    CHECK(Store(buffer, 0, stream));
    CHECK(cuMemFree(Allocate(100)));
  });
  CHECK(cuGraphLaunch(graph, stream));
  CHECK(cuGraphLaunch(graph, stream));
}

SCENARIO(FaultInReplay) {
  CUstream stream = NewStream();
  const CUdeviceptr buffer = Allocate(512);
  CUgraphExec graph = Capture(stream, [&] {
    CHECK(Store(buffer, 512, stream));  // FaultInReplay capture
  });
  cuGraphLaunch(graph, stream);  // FaultInReplay
}

SCENARIO(ReplayedMemsetAfterFree) {
  CUstream stream = NewStream();
  const CUdeviceptr buffer = Allocate(512);
  CUgraphExec graph = Capture(stream, [&] { CHECK(cuMemsetD8Async(buffer, 0, 512, stream)); });
  CHECK(cuGraphLaunch(graph, stream));
  CHECK(cuMemFree(buffer));
  cuGraphLaunch(graph, stream);  // ReplayedMemsetAfterFree
}

SCENARIO(ManyThreads) {
  InThreads(8, [] {
    CUstream stream = NewStream();
    for (int round = 0; round < 200; ++round) {
      const CUdeviceptr buffer = Allocate(100 + round);
      CHECK(Store(buffer, 99 + round, stream));
      CHECK(Load(buffer, 0, CU_STREAM_PER_THREAD));
      if (round % 3 == 0) CHECK(cuStreamSynchronize(stream));
      CHECK(cuMemFree(buffer));
    }
    CHECK(cuStreamDestroy(stream));
  });
}
