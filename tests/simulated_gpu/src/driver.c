/* libcuda, libcudart and libnvidia-ml. Memory is the host's; streams are synchronous. */
#include "sim.h"
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <nvml.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#define OK return 0
#define CARDS setting("SIMGPU_CARDS", 2)
#define CC setting("SIMGPU_CC", 80)
#define CONTEXT_BYTES ((size_t)setting("SIMGPU_CONTEXT_MIB", 300) << 20)

long setting(const char* name, long otherwise) {
  char* v = getenv(name);
  return v && *v ? atol(v) : otherwise;
}
static size_t total_of(int card) {
  const char* v = getenv("SIMGPU_MIB");
  if (!v || !*v) v = "16384";
  for (; card > 0 && strchr(v, ','); card--) v = strchr(v, ',') + 1;
  return (size_t)atol(v) << 20;
}
static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}
void note(int level, const char* format, ...) {
  static int fd = -2, wanted;
  if (fd == -2) {
    char* p = getenv("SIMGPU_LOG");
    wanted = setting("SIMGPU_LEVEL", 1);
    fd = p ? open(p, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644) : -1;
  }
  if (fd < 0 || level > wanted) return;
  char line[400];
  va_list a;
  va_start(a, format);
  int n = sprintf(line, "%d %.4f ", getpid(), now());
  n += vsnprintf(line + n, 360, format, a);
  va_end(a);
  if (n > 378) n = 378;
  line[n++] = '\n';
  if (write(fd, line, n) < 0) fd = -1;
}

/* The ledger: which process holds how much of which card. It is a file, so processes compete. */
typedef struct {
  int pid;
  size_t held[MAX_CARDS];
} Holder;
enum { HOLDERS = 256 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Holder* ledger(void) {
  static Holder* all;
  if (!all) {
    char* p = getenv("SIMGPU_LEDGER");
    int fd = p ? open(p, O_RDWR | O_CREAT | O_CLOEXEC, 0644) : -1;
    if (fd >= 0 && ftruncate(fd, HOLDERS * sizeof *all)) abort();
    all = mmap(0, HOLDERS * sizeof *all, PROT_READ | PROT_WRITE,
               fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    if (fd >= 0) close(fd);
  }
  return all;
}
static int alive(int pid) {
  char p[40], b[8];
  if (!pid) return 0;
  sprintf(p, "/proc/%d/exe", pid);
  return readlink(p, b, 8) > 0;
}
static size_t used(int card) {
  size_t s = 0;
  for (Holder* h = ledger(); h < ledger() + HOLDERS; h++)
    if (h->held[card] && alive(h->pid)) s += h->held[card];
  return s;
}
static size_t left(int card) {
  size_t u = used(card);
  return u < total_of(card) ? total_of(card) - u : 0;
}
static Holder* me(void) {
  static Holder* mine;
  for (Holder* h = ledger(); !mine || mine->pid != getpid(); h++) {
    int old = h->pid;
    if (!alive(old) && __sync_bool_compare_and_swap(&h->pid, old, getpid())) {
      memset(h->held, 0, sizeof h->held);
      mine = h;
    }
  }
  return mine;
}
static void uuid_of(int card, char* out) {
  sprintf(out, "GPU-5151%04x-0000-4000-8000-00000000000%x", 0xa000 + card, card);
}

/* Enumeration */
static int initialised_by, shown, physical[MAX_CARDS];
typedef struct {
  int ordinal, retained;
} Context;
static Context contexts[MAX_CARDS];
static __thread Context* current;
int current_card(void) { return physical[current ? current->ordinal : 0]; }
CUresult cuInit(unsigned flags) {
  if (initialised_by && initialised_by != getpid()) {
    note(0, "cuInit AFTER-FORK");
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  if (!initialised_by) {
    char *mask = getenv("CUDA_VISIBLE_DEVICES"), *rest, uuid[64];
    if (!mask)
      for (; shown < CARDS; shown++) physical[shown] = shown;
    else
      for (char* e = strtok_r(strdup(mask), ",", &rest); e; e = strtok_r(0, ",", &rest)) {
        int found = *e >= '0' && *e <= '9' && atoi(e) < CARDS ? atoi(e) : -1;
        for (int c = 0; c < CARDS && !strncmp(e, "GPU-", 4); c++)
          if (uuid_of(c, uuid), !strncmp(uuid, e, strlen(e))) found = c;
        if (found < 0) break;
        physical[shown++] = found;
      }
    initialised_by = getpid();
    note(0, "cuInit parent=%d mask=%s shown=%d", getppid(), mask ? mask : "(unset)", shown);
  }
  return shown ? 0 : CUDA_ERROR_NO_DEVICE;
}
CUresult cuDriverGetVersion(int* v) {
  *v = 12090;
  OK;
}
CUresult cuDeviceGetCount(int* n) {
  *n = shown;
  OK;
}
CUresult cuDeviceGet(CUdevice* d, int i) {
  *d = i;
  return i < shown ? 0 : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetName(char* s, int n, CUdevice d) {
  snprintf(s, n, "Simulated GPU");
  OK;
}
CUresult cuDeviceTotalMem(size_t* n, CUdevice d) {
  *n = total_of(physical[d]);
  OK;
}
CUresult cuDeviceGetPCIBusId(char* s, int n, CUdevice d) {
  snprintf(s, n, "0000:%02X:00.0", 0xE1 + physical[d]);
  OK;
}
CUresult cuDeviceCanAccessPeer(int* can, CUdevice a, CUdevice b) {
  *can = setting("SIMGPU_PEER", 1);
  OK;
}
CUresult cuDeviceGetP2PAttribute(int* v, CUdevice_P2PAttribute a, CUdevice x, CUdevice y) {
  *v = 0;
  OK;
}
CUresult cuDeviceGetAttribute(int* v, CUdevice_attribute a, CUdevice d) {
#define A(name, value)             \
  case CU_DEVICE_ATTRIBUTE_##name: \
    *v = value;                    \
    OK;
  switch (a) {
    A(MAX_THREADS_PER_BLOCK, 1024)
    A(MAX_BLOCK_DIM_X, 1024) A(MAX_BLOCK_DIM_Y, 1024) A(MAX_BLOCK_DIM_Z, 64) A(
        MAX_GRID_DIM_X, 2147483647) A(MAX_GRID_DIM_Y, 65535) A(MAX_GRID_DIM_Z, 65535)
        A(WARP_SIZE, 32) A(MAX_SHARED_MEMORY_PER_BLOCK, 49152) A(
            MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 166912) A(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
                                                         167936) A(MAX_REGISTERS_PER_BLOCK, 65536)
            A(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536) A(TOTAL_CONSTANT_MEMORY, 65536) A(
                CLOCK_RATE, 1410000) A(MEMORY_CLOCK_RATE, 1215000) A(GLOBAL_MEMORY_BUS_WIDTH, 5120)
                A(L2_CACHE_SIZE, 40 << 20) A(MULTIPROCESSOR_COUNT, 16)
                    A(MAX_THREADS_PER_MULTIPROCESSOR, 2048) A(MAX_BLOCKS_PER_MULTIPROCESSOR, 32)
                        A(COMPUTE_CAPABILITY_MAJOR, CC / 10) A(COMPUTE_CAPABILITY_MINOR, CC % 10)
                            A(UNIFIED_ADDRESSING, 1) A(RESERVED_SHARED_MEMORY_PER_BLOCK, 1024)
                                A(ASYNC_ENGINE_COUNT, 3) A(PCI_BUS_ID, 0xE1 + physical[d])
                                    A(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1) default
        : note(3, "attribute %d", a);
    *v = 0;
    OK;
  }
}
CUresult cuGetErrorName(CUresult e, const char** s) {
  *s = e == 2     ? "CUDA_ERROR_OUT_OF_MEMORY"
       : e == 100 ? "CUDA_ERROR_NO_DEVICE"
       : e == 3   ? "CUDA_ERROR_NOT_INITIALIZED"
       : e == 500 ? "CUDA_ERROR_NOT_FOUND"
                  : "CUDA_ERROR_UNKNOWN";
  OK;
}
CUresult cuGetErrorString(CUresult e, const char** s) {
  *s = e == 2     ? "out of memory"
       : e == 100 ? "no CUDA-capable device is detected"
                  : "simulated error";
  OK;
}

/* Contexts */
CUresult cuDevicePrimaryCtxGetState(CUdevice d, unsigned* flags, int* active) {
  *flags = 0;
  *active = contexts[d].retained;
  OK;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* c, CUdevice d) {
  if (!contexts[d].retained) {
    if (left(physical[d]) < CONTEXT_BYTES) {
      note(0, "context-refused card=%d", physical[d]);
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
    me()->held[physical[d]] += CONTEXT_BYTES;
    note(0, "context card=%d", physical[d]);
  }
  contexts[d] = (Context){d, 1};
  *c = (CUcontext)&contexts[d];
  OK;
}
CUresult cuCtxSetCurrent(CUcontext c) {
  current = (Context*)c;
  OK;
}
CUresult cuCtxGetCurrent(CUcontext* c) {
  *c = (CUcontext)current;
  OK;
}
CUresult cuCtxGetDevice(CUdevice* d) {
  *d = current ? current->ordinal : 0;
  OK;
}
CUresult cuCtxGetStreamPriorityRange(int* low, int* high) {
  *low = 0;
  *high = -5;
  OK;
}
CUresult cuCtxSynchronize(void) {
  note(1, "sync card=%d context", current_card());
  OK;
}

/* Memory */
static struct Block {
  char* at;
  size_t size;
  int card, ordinal;
} blocks[4096];
static void* take(size_t size, int card) {
  pthread_mutex_lock(&lock);
  char* at = 0;
  if (card < 0 || size <= left(card)) {
    at = mmap(0, size ? size : 1, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (at == MAP_FAILED) at = 0;
  }
  if (at) {
    struct Block* b = blocks;
    while (b->at) b++;
    *b = (struct Block){at, size, card, current ? current->ordinal : 0};
    if (card >= 0) me()->held[card] += size;
  }
  pthread_mutex_unlock(&lock);
  note(0, "%s card=%d bytes=%zu", at ? "alloc" : "alloc-refused", card, size);
  return at;
}
static struct Block* block_of(const void* p) {
  for (struct Block* b = blocks; b < blocks + 4096; b++)
    if ((char*)p >= b->at && (char*)p < b->at + b->size) return b;
  return 0;
}
static int release(void* p) {
  pthread_mutex_lock(&lock);
  struct Block* b = block_of(p);
  if (b) {
    munmap(b->at, b->size);
    if (b->card >= 0) me()->held[b->card] -= b->size;
    note(0, "free card=%d bytes=%zu", b->card, b->size);
    *b = (struct Block){0};
  }
  pthread_mutex_unlock(&lock);
  OK;
}
CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = total_of(current_card());
  *free = left(current_card());
  OK;
}
CUresult cuMemAlloc(CUdeviceptr* p, size_t n) {
  return (*p = (CUdeviceptr)take(n, current_card())) ? 0 : 2;
}
CUresult cuMemHostAlloc(void** p, size_t n, unsigned f) { return (*p = take(n, -1)) ? 0 : 2; }
CUresult cuMemFree(CUdeviceptr p) { return release((void*)p); }
CUresult cuMemFreeHost(void* p) { return release(p); }
/* Virtual memory: a handle is a block of the card's, and a reservation is the memory itself. */
CUresult cuMemGetAllocationGranularity(size_t* g, const CUmemAllocationProp* p,
                                       CUmemAllocationGranularity_flags f) {
  *g = 2 << 20;
  OK;
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* h, size_t n, const CUmemAllocationProp* p,
                     unsigned long long f) {
  void* at =
      take(n, p->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? physical[p->location.id] : -1);
  if (!at) return 2;
  *h = (uintptr_t)block_of(at);
  block_of(at)->ordinal = p->location.id;
  OK;
}
CUresult cuMemMap(CUdeviceptr p, size_t n, size_t offset, CUmemGenericAllocationHandle h,
                  unsigned long long f) {
  struct Block* b = (void*)h;
  munmap(b->at, b->size);
  b->at = (char*)p;
  OK;
}
CUresult cuMemRelease(CUmemGenericAllocationHandle h) { return release(((struct Block*)h)->at); }
CUresult cuMemAddressReserve(CUdeviceptr* p, size_t n, size_t align, CUdeviceptr at,
                             unsigned long long f) {
  *p = ((CUdeviceptr)mmap(0, n + (2 << 20), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) +
        (2 << 20) - 1) &
       -(2ull << 20);
  OK;
}
CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* n, CUdeviceptr p) {
  struct Block* b = block_of((void*)p);
  if (!b) return 500;
  if (base) *base = (CUdeviceptr)b->at;
  if (n) *n = b->size;
  OK;
}
CUresult cuPointerGetAttribute(void* out, CUpointer_attribute a, CUdeviceptr p) {
  struct Block* b = block_of((void*)p);
  struct Block constant = {.ordinal = current ? current->ordinal
                                              : 0}; /* a module's globals are in no block */
  if (!b && a != CU_POINTER_ATTRIBUTE_CONTEXT && a != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
    return CUDA_ERROR_INVALID_VALUE;
  if (!b) b = &constant;
  if (a == CU_POINTER_ATTRIBUTE_CONTEXT)
    *(void**)out = &contexts[b->ordinal];
  else
    *(unsigned*)out = a == CU_POINTER_ATTRIBUTE_MEMORY_TYPE      ? (b->card < 0 ? 1 : 2)
                      : a == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? b->ordinal
                                                                 : 0;
  OK;
}
int card_of_stream(void* s) { return (uintptr_t)s > 2 ? *(int*)s : current_card(); }
static int copy(const char* way, void* to, const void* from, size_t n, void* s) {
  memmove(to, from, n);
  note(1, "%s card=%d bytes=%zu", way, card_of_stream(s), n);
  OK;
}
static int fill(CUdeviceptr p, uint32_t word, size_t bytes, void* s) {
  note(1, "memset card=%d bytes=%zu", card_of_stream(s), bytes);
  if (word == (word & 255) * 0x01010101u)
    memset((void*)p, word, bytes);
  else
    for (size_t i = 0; i < bytes / 4; i++) ((uint32_t*)p)[i] = word;
  OK;
}
#define V(p) ((void*)(p))
CUresult cuMemcpyHtoD(CUdeviceptr d, const void* s, size_t n) { return copy("h2d", V(d), s, n, 0); }
CUresult cuMemcpyDtoH(void* d, CUdeviceptr s, size_t n) { return copy("d2h", d, V(s), n, 0); }
CUresult cuMemcpyDtoD(CUdeviceptr d, CUdeviceptr s, size_t n) {
  return copy("d2d", V(d), V(s), n, 0);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr d, const void* s, size_t n, CUstream q) {
  return copy("h2d", V(d), s, n, q);
}
CUresult cuMemcpyDtoHAsync(void* d, CUdeviceptr s, size_t n, CUstream q) {
  return copy("d2h", d, V(s), n, q);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr d, CUdeviceptr s, size_t n, CUstream q) {
  struct Block *a = block_of(V(d)), *b = block_of(V(s));
  return copy(a && b && a->card != b->card ? "peer" : "d2d", V(d), V(s), n, q);
}
CUresult cuMemcpyAsync(CUdeviceptr d, CUdeviceptr s, size_t n, CUstream q) {
  return copy("any", V(d), V(s), n, q);
}
CUresult cuMemcpyPeerAsync(CUdeviceptr d, CUcontext a, CUdeviceptr s, CUcontext b, size_t n,
                           CUstream q) {
  return copy("peer", V(d), V(s), n, q);
}
CUresult cuMemsetD8(CUdeviceptr d, unsigned char v, size_t n) {
  return fill(d, v * 0x01010101u, n, 0);
}
CUresult cuMemsetD32(CUdeviceptr d, unsigned v, size_t n) { return fill(d, v, 4 * n, 0); }
CUresult cuMemsetD8Async(CUdeviceptr d, unsigned char v, size_t n, CUstream q) {
  return fill(d, v * 0x01010101u, n, q);
}
CUresult cuMemsetD32Async(CUdeviceptr d, unsigned v, size_t n, CUstream q) {
  return fill(d, v, 4 * n, q);
}

/* Streams and events */
CUresult cuStreamCreate(CUstream* s, unsigned f) {
  int* c = malloc(8);
  c[0] = current_card();
  c[1] = current ? current->ordinal : 0;
  *s = (CUstream)c;
  OK;
}
CUresult cuStreamCreateWithPriority(CUstream* s, unsigned f, int p) { return cuStreamCreate(s, f); }
CUresult cuStreamGetCtx(CUstream s, CUcontext* c) {
  *c = (CUcontext)((uintptr_t)s > 2 ? &contexts[((int*)s)[1]] : current);
  OK;
}
CUresult cuStreamSynchronize(CUstream s) {
  note(1, "sync card=%d stream", card_of_stream(s));
  OK;
}
CUresult cuStreamIsCapturing(CUstream s, CUstreamCaptureStatus* st) {
  *st = 0;
  OK;
}
CUresult cuLaunchHostFunc(CUstream s, CUhostFn f, void* data) {
  f(data);
  OK;
}
CUresult cuEventCreate(CUevent* e, unsigned f) {
  *e = calloc(1, 8);
  OK;
}
CUresult cuEventDestroy(CUevent e) {
  free(e);
  OK;
}
CUresult cuEventRecord(CUevent e, CUstream s) {
  *(double*)e = now();
  note(2, "event card=%d", card_of_stream(s));
  OK;
}
CUresult cuEventSynchronize(CUevent e) {
  note(1, "sync card=%d event", current_card());
  OK;
}
CUresult cuEventElapsedTime(float* ms, CUevent a, CUevent b) {
  *ms = 1e3 * (*(double*)b - *(double*)a) + 1e-3;
  OK;
}
CUresult cuGraphCreate(CUgraph* g, unsigned f) {
  note(0, "UNSUPPORTED CUDA graphs");
  return CUDA_ERROR_NOT_SUPPORTED;
}

/* Kernels */
static Kernel* kernel_new(Module* m, const char* name) {
  Kernel* k = calloc(1, sizeof *k);
  k->module = m;
  k->name = name;
  return k;
}
static int launch(Kernel* k, unsigned dims[6], unsigned shared, void* s, void** args,
                  void** extra) {
  const char* skipped =
      k ? interpret(k, dims, shared, args,
                    extra && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER ? extra[1] : 0)
        : "unknown";
  note(1, "launch card=%d %s %.200s", card_of_stream(s), skipped ? skipped : "ran",
       k ? k->name : "?");
  OK;
}
CUresult cuModuleLoadData(CUmodule* m, const void* image) {
  *m = (CUmodule)module_new(image, 1);
  OK;
}
CUresult cuModuleLoadFatBinary(CUmodule* m, const void* image) {
  return cuModuleLoadData(m, image);
}
CUresult cuModuleLoadDataEx(CUmodule* m, const void* image, unsigned n, CUjit_option* o, void** v) {
  for (unsigned i = 0; i < n; i++)
    if (o[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES || o[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      v[i] = 0;
  return cuModuleLoadData(m, image);
}
CUresult cuModuleGetFunction(CUfunction* f, CUmodule m, const char* name) {
  *f = (CUfunction)kernel_new((Module*)m, strdup(name));
  OK;
}
CUresult cuModuleGetGlobal(CUdeviceptr* p, size_t* n, CUmodule m, const char* name) {
  size_t size;
  void* at = module_global((Module*)m, name, &size);
  if (!at) return 500;
  if (p) *p = (CUdeviceptr)at;
  if (n) *n = size;
  OK;
}
CUresult cuFuncGetAttribute(int* v, CUfunction_attribute a, CUfunction f) {
  *v = a == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024
       : a == CU_FUNC_ATTRIBUTE_NUM_REGS            ? 32
                                                    : 0;
  OK;
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* n, CUfunction f, int b, size_t s) {
  *n = 2;
  OK;
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* n, CUfunction f, int b, size_t s,
                                                              unsigned x) {
  *n = 2;
  OK;
}
CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream s, void** args,
                        void** extra) {
  return launch((Kernel*)f, (unsigned[]){gx, gy, gz, bx, by, bz}, shared, s, args, extra);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction f, void** args, void** extra) {
  return cuLaunchKernel(f, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY,
                        c->blockDimZ, c->sharedMemBytes, c->hStream, args, extra);
}

/* The runtime. Registration happens while TensorFlow is imported, and must not initialise. */
enum { SLOTS = 1 << 18 };
static struct {
  const void* host;
  Kernel* kernel;
} registered[SLOTS];
static size_t slot_of(const void* host) {
  size_t i = ((uintptr_t)host >> 4) * 2654435761u % SLOTS;
  while (registered[i].host && registered[i].host != host) i = (i + 1) % SLOTS;
  return i;
}
void** __cudaRegisterFatBinary(void** wrapper) { return (void**)module_new(wrapper[1], 0); }
void __cudaRegisterFunction(void** m, const char* host, char* device, const char* name) {
  size_t i = slot_of(host);
  registered[i].host = host;
  registered[i].kernel = kernel_new((Module*)m, name);
}
static __thread struct {
  dim3 grid, block;
  size_t shared;
  void* stream;
} pushed;
unsigned __cudaPushCallConfiguration(dim3 g, dim3 b, size_t shared, void* s) {
  pushed.grid = g;
  pushed.block = b;
  pushed.shared = shared;
  pushed.stream = s;
  OK;
}
int __cudaPopCallConfiguration(dim3* g, dim3* b, size_t* shared, void** s) {
  *g = pushed.grid;
  *b = pushed.block;
  *shared = pushed.shared;
  *s = pushed.stream;
  OK;
}
cudaError_t cudaLaunchKernel(const void* host, dim3 g, dim3 b, void** args, size_t shared,
                             cudaStream_t s) {
  return launch(registered[slot_of(host)].kernel, (unsigned[]){g.x, g.y, g.z, b.x, b.y, b.z},
                shared, s, args, 0);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* c, const void* host, void** args) {
  return cudaLaunchKernel(host, c->gridDim, c->blockDim, args, c->dynamicSmemBytes, c->stream);
}
cudaError_t cudaGetFuncBySymbol(cudaFunction_t* f, const void* host) {
  *f = (cudaFunction_t)registered[slot_of(host)].kernel;
  OK;
}
cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes* a, const void* f) {
  a->sharedSizeBytes = a->constSizeBytes = a->localSizeBytes = 0;
  a->maxThreadsPerBlock = 1024;
  a->numRegs = 32;
  a->ptxVersion = a->binaryVersion = CC;
  a->maxDynamicSharedSizeBytes = 49152;
  OK;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* n, const void* f, int b,
                                                                   size_t s, unsigned x) {
  *n = 2;
  OK;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* n, const void* f, int b, size_t s) {
  *n = 2;
  OK;
}
cudaError_t cudaRuntimeGetVersion(int* v) {
  *v = 12090;
  OK;
}
cudaError_t cudaDriverGetVersion(int* v) {
  *v = 12090;
  OK;
}
cudaError_t cudaGetDeviceCount(int* n) {
  int e = cuInit(0);
  *n = shown;
  return e;
}
cudaError_t cudaGetDevice(int* d) {
  int e = cuInit(0);
  cuCtxGetDevice(d);
  return e;
}
cudaError_t cudaSetDevice(int d) {
  CUcontext c;
  int e = cuInit(0);
  if (e || d >= shown) return e ? e : 101;
  if (!(e = cuDevicePrimaryCtxRetain(&c, d))) cuCtxSetCurrent(c);
  return e;
}
cudaError_t cudaDeviceGetAttribute(int* v, enum cudaDeviceAttr a, int d) {
  return (int)cuDeviceGetAttribute(v, (int)a, d);
}
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp* p, int d) {
  *p = (struct cudaDeviceProp){.name = "Simulated GPU",
                               .totalGlobalMem = total_of(physical[d]),
                               .sharedMemPerBlock = 49152,
                               .regsPerBlock = 65536,
                               .warpSize = 32,
                               .maxThreadsPerBlock = 1024,
                               .maxThreadsDim = {1024, 1024, 64},
                               .maxGridSize = {2147483647, 65535, 65535},
                               .clockRate = 1410000,
                               .major = CC / 10,
                               .minor = CC % 10,
                               .multiProcessorCount = 16,
                               .maxThreadsPerMultiProcessor = 2048,
                               .memoryClockRate = 1215000,
                               .memoryBusWidth = 5120,
                               .l2CacheSize = 40 << 20,
                               .sharedMemPerMultiprocessor = 167936,
                               .regsPerMultiprocessor = 65536,
                               .sharedMemPerBlockOptin = 166912};
  OK;
}
const char* cudaGetErrorString(cudaError_t e) {
  const char* s;
  cuGetErrorString((int)e, &s);
  return s;
}
const char* cudaGetErrorName(cudaError_t e) { return cudaGetErrorString(e); }
cudaError_t cudaMalloc(void** p, size_t n) { return (int)cuMemAlloc((CUdeviceptr*)p, n); }
cudaError_t cudaFree(void* p) { return p ? release(p) : 0; }
cudaError_t cudaMemcpyAsync(void* d, const void* s, size_t n, enum cudaMemcpyKind k,
                            cudaStream_t q) {
  return copy(k == 1 ? "h2d" : k == 2 ? "d2h" : "d2d", d, s, n, q);
}
cudaError_t cudaMemcpy(void* d, const void* s, size_t n, enum cudaMemcpyKind k) {
  return cudaMemcpyAsync(d, s, n, k, 0);
}
cudaError_t cudaMemsetAsync(void* d, int v, size_t n, cudaStream_t q) {
  return fill((CUdeviceptr)d, (v & 255) * 0x01010101u, n, q);
}
cudaError_t cudaStreamSynchronize(cudaStream_t s) { return (int)cuStreamSynchronize(s); }
cudaError_t cudaDeviceSynchronize(void) { return (int)cuCtxSynchronize(); }

/* NVML ignores CUDA_VISIBLE_DEVICES. A handle is the card's number plus one. */
#define CARD(h) ((int)(intptr_t)(h) - 1)
const char* nvmlErrorString(nvmlReturn_t e) { return "simulated error"; }
nvmlReturn_t nvmlSystemGetDriverVersion(char* s, unsigned n) {
  snprintf(s, n, "575.57.08");
  OK;
}
nvmlReturn_t nvmlDeviceGetCount(unsigned* n) {
  *n = CARDS;
  OK;
}
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned i, nvmlDevice_t* h) {
  *h = (nvmlDevice_t)(intptr_t)(i + 1);
  return i < CARDS ? 0 : NVML_ERROR_INVALID_ARGUMENT;
}
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* u, nvmlDevice_t* h) {
  char s[64];
  for (int c = 0; c < CARDS; c++)
    if (uuid_of(c, s), !strcmp(s, u)) return nvmlDeviceGetHandleByIndex(c, h);
  return NVML_ERROR_NOT_FOUND;
}
nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char* id, nvmlDevice_t* h) {
  return nvmlDeviceGetHandleByIndex(strtol(strchr(id, ':') + 1, 0, 16) - 0xE1, h);
}
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t h, char* s, unsigned n) {
  uuid_of(CARD(h), s);
  OK;
}
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t h, char* s, unsigned n) {
  snprintf(s, n, "Simulated GPU");
  OK;
}
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t h, nvmlMemory_t* m) {
  m->total = total_of(CARD(h));
  m->free = left(CARD(h));
  m->used = m->total - m->free;
  OK;
}
nvmlReturn_t nvmlDeviceGetPciInfo(nvmlDevice_t h, nvmlPciInfo_t* p) {
  memset(p, 0, sizeof *p);
  sprintf(p->busId, "00000000:%02X:00.0", p->bus = 0xE1 + CARD(h));
  OK;
}
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t h, int* a, int* b) {
  *a = CC / 10;
  *b = CC % 10;
  OK;
}
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t h, nvmlUtilization_t* u) {
  u->gpu = u->memory = 0;
  OK;
}
nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses(nvmlDevice_t h, unsigned* n,
                                                   nvmlProcessInfo_t* p) {
  *n = 0;
  OK;
}
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t h, unsigned* n,
                                                  nvmlProcessInfo_t* p) {
  unsigned room = *n;
  *n = 0;
  for (Holder* e = ledger(); e < ledger() + HOLDERS; e++)
    if (e->held[CARD(h)] && alive(e->pid) && (*n)++ < room)
      p[*n - 1] = (nvmlProcessInfo_t){e->pid, e->held[CARD(h)]};
  return *n > room ? NVML_ERROR_INSUFFICIENT_SIZE : 0;
}
nvmlReturn_t nvmlInit_v2(void) { OK; }
nvmlReturn_t nvmlInitWithFlags(unsigned f) { OK; }
nvmlReturn_t nvmlShutdown(void) { OK; }
nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t h, unsigned* n) {
  *n = 4;
  OK;
}
nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t h, unsigned* n) {
  *n = 16;
  OK;
}
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t h, int n, nvmlFieldValue_t* v) {
  for (int i = 0; i < n; i++) {
    v[i].nvmlReturn = 0;
    v[i].valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    v[i].value.ullVal = 0;
  }
  OK;
}
