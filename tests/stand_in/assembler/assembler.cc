// A stand-in for the driver's PTX compiler library, which runs the toolkit's ptxas.
//
// STAND_IN_COMPILE_SECONDS=N   each compilation first takes that long
// STAND_IN_REFUSE=TEXT         PTX that holds the text does not compile
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

// A file in memory that a child process can open by name.
class File {
 public:
  ~File() { close(descriptor_); }
  int descriptor() const { return descriptor_; }
  std::string Path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }
  size_t Size() const { return lseek(descriptor_, 0, SEEK_END); }
  int CopyTo(char* bytes) const { return pread(descriptor_, bytes, Size(), 0) < 0; }

 private:
  int descriptor_ = memfd_create("stand-in", 0);
};

struct Job {
  File ptx, cubin, log;
  bool refused = false;
};

}  // namespace

extern "C" {

int nvPTXCompilerCreate(Job** job, size_t size, const char* ptx) {
  *job = new Job;
  const char* refused = std::getenv("STAND_IN_REFUSE");
  (*job)->refused = refused != nullptr && std::strstr(ptx, refused) != nullptr;
  return write((*job)->ptx.descriptor(), ptx, size) < 0;
}

int nvPTXCompilerDestroy(Job** job) {
  delete *job;
  return 0;
}

int nvPTXCompilerCompile(Job* job, int count, const char* const* options) {
  if (const char* seconds = std::getenv("STAND_IN_COMPILE_SECONDS")) sleep(std::atoi(seconds));
  if (job->refused) return 1;
  const std::string input = job->ptx.Path(), output = job->cubin.Path();
  std::vector<const char*> command = {PTXAS, input.c_str(), "-o", output.c_str()};
  command.insert(command.end(), options, options + count);
  command.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, job->log.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  int status =
      posix_spawn(&child, PTXAS, &actions, nullptr, const_cast<char**>(command.data()), nullptr);
  posix_spawn_file_actions_destroy(&actions);
  if (status == 0) waitpid(child, &status, 0);
  return status;
}

int nvPTXCompilerGetCompiledProgramSize(Job* job, size_t* size) {
  *size = job->cubin.Size();
  return 0;
}

int nvPTXCompilerGetErrorLogSize(Job* job, size_t* size) {
  *size = job->log.Size();
  return 0;
}

int nvPTXCompilerGetCompiledProgram(Job* job, char* cubin) { return job->cubin.CopyTo(cubin); }
int nvPTXCompilerGetErrorLog(Job* job, char* log) { return job->log.CopyTo(log); }

}  // extern "C"
