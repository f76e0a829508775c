// Launches and synchronises a small GEMV 6 million times; for one user it failed after 4 million.
// With --bug, the launch two thirds of the way through takes the pitch for the row's length.
// With --warp-race, the reduction ends without barriers, as that user's did.
// --quick makes it 6000 launches.
#include "examples/pitched_gemv.h"

int main(int argc, char** argv) {
  const bool bug = HasFlag(argc, argv, "--bug");
  const int launches = HasFlag(argc, argv, "--quick") ? 6'000 : 6'000'000;
  const PitchedGemv gemv(HasFlag(argc, argv, "--warp-race"));
  for (int i = 0; i < launches; ++i) {
    gemv.Launch(bug && i == launches / 3 * 2 ? gemv.padded_columns() : kGemvColumns);
    CHECK(cudaDeviceSynchronize());
  }
  return Verdict(gemv.IsRight(), bug);
}
