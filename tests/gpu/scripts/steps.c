// A small driver-API program for the shell reproducers. Each argument is a step.
#include <cuda.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifndef BYTES
#define BYTES 104
#endif
static char host[1 << 20];
static CUdeviceptr first, second;

static void start(void) {
  CUcontext context;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuMemAlloc(&first, 100);
  cuMemAlloc(&second, 100);
}

static void upload(void) {
#ifdef SHIFT
#line 100
#endif
  cuMemcpyHtoD(first, host, BYTES);
#ifdef NEW_BUG
  cuMemcpyHtoD(second, host, 200);
#endif
}

static void serve_and_stop(void) {
  int ready[2];
  pipe(ready);
  const pid_t worker = fork();
  if (worker == 0) {
    start();
    write(ready[1], "", 1);
    pause();
  }
  read(ready[0], host, 1);
  kill(worker, SIGTERM);
  waitpid(worker, 0, 0);
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) {
    if (!strcmp(argv[i], "start")) start();
    if (!strcmp(argv[i], "bug")) upload();
    if (!strcmp(argv[i], "worker")) serve_and_stop();
    if (!strcmp(argv[i], "exec")) execlp("true", "true", NULL);
  }
}
