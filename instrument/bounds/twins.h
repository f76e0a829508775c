// The checked twins of device functions, and the small functions that lead to them.
//
// A device function needs its kernel's Frame, so its checked twin takes one more parameter. The
// original stays as it is for callers that we cannot change: other parts of a link, unchecked
// kernels, and function pointers that we do not recognise.
#pragma once

#include <string>
#include <vector>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// The register that holds the local address of the thread's Frame, in kernels and functions alike.
inline constexpr absl::string_view kFrameRegister = "%cudaguard_frame";

Variable FrameRegisterDeclaration(Module& module);

std::string TwinName(absl::string_view name);
// Gives a device function the name and the extra parameter of its twin.
void MakeTwin(Function& function, Module& module);

// A weak twin that calls the original, for when the part that defines it was not rewritten.
std::string StandInTwin(const Function& declaration);

// A dispatcher stands for an indirect call, and takes the Frame and the pointer after the call's
// own arguments. It calls the twin if the pointer is one of `targets`, and else the pointer.
std::string DispatcherHead(absl::string_view name, const Signature& signature);
std::string DispatcherDefinition(absl::string_view name, const Signature& signature,
                                 const std::vector<absl::string_view>& targets);

}  // namespace cudaguard::instrument
