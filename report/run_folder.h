// The temporary folder through which every process under the launcher reports back to it.
#pragma once

namespace cudaguard {

inline constexpr char kRunFolderVariable[] = "CUDAGUARD_RUN_FOLDER";

// Each process appends its records here.
inline constexpr char kRunRecordsFile[] = "/records.jsonl";

// A process that could not append removes this file, which works on a full disk too.
inline constexpr char kRunIntactFile[] = "/intact";

}  // namespace cudaguard
