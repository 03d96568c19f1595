// The null CUDA runtime lets PyTorch's CUDA build run on a machine without a GPU.
//
// It is loaded ahead of CUDA's runtime and driver, cuBLAS and cuDNN. Device memory is host memory, and kernels do nothing.
//
//   real     PyTorch's dispatch, its caching allocators, its autograd thread, CUDAGraph, and each kernel's checks on the host
//   a model  the rules of a capture, a replay on memory that has been freed, and calls from a forked child
//   absent   values, the GPU's time, races between streams, and Triton's kernels
//
// A broken rule prints "NULL-CUDA VIOLATION", and is counted in null_stats(). Any function of those libraries that PyTorch
// imports and this file lacks gets a stub from the launcher, ./python. A stub is counted, and succeeds.

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace {

constexpr int CUDA_VERSION_NUMBER = 13000;
constexpr size_t DEVICE_BYTES = 80ul << 30;  // the device is described as an H100
constexpr int COMPUTE_CAPABILITY = 9;
constexpr int MULTIPROCESSORS = 132;
constexpr int SHARED_BYTES_PER_BLOCK = 49152;
constexpr int MAX_GRID_X = 2147483647;
constexpr size_t PAGE = 4096;
void* const UNUSED_HANDLE = reinterpret_cast<void*>(8);  // PyTorch only checks that it is not null

struct Allocation {
  size_t bytes;
  long id;  // tells it from a later allocation at the same address
  bool pinned;
};

struct Graph {
  long nodes = 0;
  std::vector<std::pair<const void*, long>> memory;  // each address that it uses, with the id of its allocation
};

struct Capture {
  Graph* graph = nullptr;  // null between captures
  unsigned long long id = 0;
  std::set<void*> streams;  // the one that began it, and those that have joined by waiting for an event
  bool invalidated = false;
};

struct State {
  std::recursive_mutex mutex;
  std::map<std::string, long> counts;  // the calls of each function, and the totals that null_stats() describes
  std::map<char*, Allocation> allocations;
  long last_allocation_id = 0;
  Capture capture;
  std::map<void*, unsigned long long> capture_of_event;  // 0 if it was recorded outside a capture
  std::map<void*, void*> stream_of_handle;               // of cuBLAS and cuDNN
  std::map<void*, void*> workspace_of_handle;
  pid_t owner = 0;  // the process that has used the device
};

// Made at first use and never destroyed, as libraries call in while they are loaded and unloaded.
State& state() {
  static State* instance = new State;
  return *instance;
}

thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
thread_local cudaError_t last_error = cudaSuccess;
thread_local struct {
  dim3 grid, block;
  size_t shared_bytes;
  void* stream;
} next_launch;

// One call of the API. It holds the lock, is counted, and knows the rules.
class Call {
 public:
  explicit Call(const char* name) : name_(name), lock_(state().mutex) {
    state().counts[name]++;
    if (state().owner && state().owner != getpid()) report("a call in a forked child");
  }

  void report(const char* violation) const {
    state().counts["violations"]++;
    fprintf(stderr, "NULL-CUDA VIOLATION: %s, in %s\n", violation, name_);
  }

  cudaError_t invalidate_capture(const char* violation, cudaError_t error) const {
    report(violation);
    state().capture.invalidated = true;
    return last_error = error;
  }

  // For a call that allocates, frees or waits.
  cudaError_t forbid_during_capture() const {
    if (!state().capture.graph || capture_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
    return invalidate_capture("not permitted during a capture", cudaErrorStreamCaptureUnsupported);
  }

  // For a kernel or a copy. It does nothing, but a capture notes it and the memory that it is known to use.
  cudaError_t enqueue(void* stream, const std::vector<const void*>& memory = {}) const;

 private:
  const char* name_;
  std::lock_guard<std::recursive_mutex> lock_;
};

const Allocation* allocation_at(const void* address) {
  auto after = state().allocations.upper_bound((char*)address);
  if (after == state().allocations.begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(after);
  return address < start + allocation.bytes ? &allocation : nullptr;
}

cudaError_t Call::enqueue(void* stream, const std::vector<const void*>& memory) const {
  Capture& capture = state().capture;
  if (!capture.graph) return cudaSuccess;
  if (!capture.streams.count(stream)) {
    report("work on a stream outside the capture");
    return cudaSuccess;
  }
  if (capture.invalidated) return last_error = cudaErrorStreamCaptureInvalidated;
  capture.graph->nodes++;
  for (const void* address : memory) {
    if (const Allocation* allocation = allocation_at(address)) capture.graph->memory.push_back({address, allocation->id});
  }
  return cudaSuccess;
}

long& bytes_in_use(bool pinned) { return state().counts[pinned ? "pinned_bytes" : "device_bytes"]; }

// Pages that nothing writes to cost no memory. The spare page keeps two allocations from touching.
cudaError_t allocate(const Call& call, void** address, size_t bytes, bool pinned) {
  if (cudaError_t error = call.forbid_during_capture()) return error;
  *address = mmap(nullptr, bytes + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*address == MAP_FAILED) return last_error = cudaErrorMemoryAllocation;
  state().allocations[(char*)*address] = {bytes, ++state().last_allocation_id, pinned};
  bytes_in_use(pinned) += bytes;
  return cudaSuccess;
}

cudaError_t release(const Call& call, void* address) {
  if (cudaError_t error = call.forbid_during_capture()) return error;
  if (!address) return cudaSuccess;
  Allocation allocation = state().allocations.at((char*)address);
  state().allocations.erase((char*)address);
  bytes_in_use(allocation.pinned) -= allocation.bytes;
  munmap(address, allocation.bytes + PAGE);
  return cudaSuccess;
}

// A small read is a result that steers the program, so it gets a harmless one. One byte is true, as for isfinite().all().
// Four bytes are the count of a mask over a batch of 32, which varies as a real one does; as a float, that is nearly 0.
// Anything else is zeros, as for an action or a loss.
void make_up_result(void* destination, size_t bytes) {
  static int reads = 0;
  memset(destination, 0, bytes);
  if (bytes == 1) *(bool*)destination = true;
  if (bytes == 4) *(int*)destination = 32 - reads++ % 3;
}

void* new_handle() { return calloc(1, 256); }

int succeed() { return 0; }

}  // namespace

extern "C" {

// ---- For the tests, the benchmark and the stubs ------------------------------------------------------------------------------

// JSON with the calls of each function so far, "violations", and what is held now: "device_bytes", "pinned_bytes", "graphs".
// A count that was never touched is left out.
const char* null_stats() {
  std::lock_guard<std::recursive_mutex> lock(state().mutex);
  static std::string json;
  json = "{";
  for (const auto& [name, count] : state().counts) {
    json += (json.size() > 1 ? ",\"" : "\"") + name + "\":" + std::to_string(count);
  }
  json += "}";
  return json.c_str();
}

int null_stub(const char* name) {
  std::lock_guard<std::recursive_mutex> lock(state().mutex);
  state().counts[name]++;
  return 0;
}

// ---- Kernels: first, what nvcc's generated code calls ------------------------------------------------------------------------

void** __cudaRegisterFatBinary(void*) { return (void**)new_handle(); }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterFunction() {}
void __cudaRegisterVar() {}
char __cudaInitModule() { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void* stream) {
  next_launch = {grid, block, shared_bytes, stream};
  return 0;
}

int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void** stream) {
  *grid = next_launch.grid;
  *block = next_launch.block;
  *shared_bytes = next_launch.shared_bytes;
  *stream = next_launch.stream;
  return 0;
}

int __cudaGetKernel(const void** kernel, const void* function) {
  *kernel = function;
  return 0;
}

// A kernel's arguments have no types here, so the memory that it uses is unknown.
cudaError_t cudaLaunchKernel(const void*, dim3 grid, dim3 block, void**, size_t, cudaStream_t stream) {
  Call call(__func__);
  bool grid_fits = grid.x && grid.y && grid.z && grid.y <= 65535 && grid.z <= 65535;
  bool block_fits = block.x && block.x * block.y * block.z <= 1024;
  if (!grid_fits || !block_fits) {
    call.report("a grid or a block of an impossible size");
    return last_error = cudaErrorInvalidConfiguration;
  }
  return call.enqueue(stream);
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** args, size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, args, shared, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* kernel, void** args) {
  return cudaLaunchKernel(kernel, launch->gridDim, launch->blockDim, args, 0, launch->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  memset(attributes, 0, 64);  // the fields that every version has
  attributes->maxThreadsPerBlock = 1024;
  attributes->ptxVersion = attributes->binaryVersion = 10 * COMPUTE_CAPABILITY;
  attributes->numRegs = 32;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
  *blocks = 2;
  return cudaSuccess;
}

// ---- Errors ------------------------------------------------------------------------------------------------------------------

cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() {
  cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t) { return "cudaErrorNull"; }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorStreamCaptureUnsupported) return "operation not permitted when stream is capturing";
  if (error == cudaErrorStreamCaptureInvalidated) return "operation failed due to a previous error during capture";
  return "an error of the null runtime";
}

// ---- The device and its driver -----------------------------------------------------------------------------------------------

cudaError_t cudaSetDevice(int) { return cudaSuccess; }

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDA_VERSION_NUMBER;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* device, int) {
  memset(device, 0, sizeof *device);
  strcpy(device->name, "Null GPU");
  device->major = COMPUTE_CAPABILITY;
  device->totalGlobalMem = DEVICE_BYTES;
  device->warpSize = 32;
  device->multiProcessorCount = MULTIPROCESSORS;
  device->maxThreadsPerBlock = 1024;
  device->maxThreadsPerMultiProcessor = 2048;
  device->maxBlocksPerMultiProcessor = 32;
  device->sharedMemPerBlock = SHARED_BYTES_PER_BLOCK;
  device->sharedMemPerBlockOptin = device->sharedMemPerMultiprocessor = 232448;
  device->regsPerBlock = device->regsPerMultiprocessor = 65536;
  device->l2CacheSize = 50 << 20;
  device->maxThreadsDim[0] = device->maxThreadsDim[1] = 1024;
  device->maxThreadsDim[2] = 64;
  device->maxGridSize[0] = MAX_GRID_X;
  device->maxGridSize[1] = device->maxGridSize[2] = 65535;
  device->unifiedAddressing = 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: *value = COMPUTE_CAPABILITY; break;
    case cudaDevAttrComputeCapabilityMinor: *value = 0; break;
    case cudaDevAttrMultiProcessorCount: *value = MULTIPROCESSORS; break;
    case cudaDevAttrMaxGridDimX: *value = MAX_GRID_X; break;
    case cudaDevAttrWarpSize: *value = 32; break;
    default: *value = SHARED_BYTES_PER_BLOCK;  // large enough for any other limit
  }
  return cudaSuccess;
}

int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

int cuCtxGetCurrent(void** context) {
  *context = UNUSED_HANDLE;
  return 0;
}

int cuDevicePrimaryCtxGetState(int, unsigned* flags, int* active) {
  *flags = 0;
  *active = state().owner != 0;
  return 0;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (!*function) *function = (void*)succeed;
  if (result) *result = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

// ---- Memory ------------------------------------------------------------------------------------------------------------------

cudaError_t cudaMalloc(void** address, size_t bytes) {
  Call call(__func__);
  state().owner = getpid();
  return allocate(call, address, bytes, /*pinned=*/false);
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) {
  return allocate(Call(__func__), address, bytes, /*pinned=*/true);
}

cudaError_t cudaFree(void* address) { return release(Call(__func__), address); }
cudaError_t cudaFreeHost(void* address) { return release(Call(__func__), address); }

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  Call call(__func__);
  *total_bytes = DEVICE_BYTES;
  *free_bytes = DEVICE_BYTES - bytes_in_use(/*pinned=*/false);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  Call call(__func__);
  attributes->devicePointer = attributes->hostPointer = (void*)address;
  if (const Allocation* allocation = allocation_at(address)) {
    attributes->type = allocation->pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = 0;
  } else {
    attributes->type = cudaMemoryTypeUnregistered;
    attributes->device = cudaInvalidDeviceId;
  }
  return cudaSuccess;
}

// Bytes do cross between the host and the device, but not within the device, where that is the GPU's work.
cudaError_t cudaMemcpyAsync(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  Call call(__func__);
  if (state().capture.graph) {
    const Allocation* on_host = allocation_at(kind == cudaMemcpyDeviceToHost ? destination : source);
    bool is_pinned = on_host && on_host->pinned;
    if (kind != cudaMemcpyDeviceToDevice && !is_pinned) call.report("a copy from or to unpinned memory during a capture");
    return call.enqueue(stream, {destination, source});
  }
  if (kind == cudaMemcpyDeviceToHost && bytes < PAGE) {
    make_up_result(destination, bytes);
  } else if (kind != cudaMemcpyDeviceToDevice) {
    memmove(destination, source, bytes);
  }
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* destination, int, size_t, cudaStream_t stream) {
  return Call(__func__).enqueue(stream, {destination});
}

// ---- Streams and events ------------------------------------------------------------------------------------------------------

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  Call call(__func__);
  *stream = (cudaStream_t)new_handle();
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() { return Call(__func__).forbid_during_capture(); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return Call(__func__).forbid_during_capture(); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return Call(__func__).forbid_during_capture(); }
cudaError_t cudaEventQuery(cudaEvent_t) { return Call(__func__).forbid_during_capture(); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  Call call(__func__);
  *event = (cudaEvent_t)new_handle();
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  Call call(__func__);
  state().capture_of_event.erase(event);
  free(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  Call call(__func__);
  const Capture& capture = state().capture;
  state().capture_of_event[event] = capture.streams.count(stream) ? capture.id : 0;
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  Call call(__func__);
  Capture& capture = state().capture;
  if (!capture.graph) return cudaSuccess;
  bool event_is_captured = state().capture_of_event[event] == capture.id;
  if (event_is_captured && !stream) {
    return call.invalidate_capture("the default stream waits for a capture", cudaErrorStreamCaptureImplicit);
  }
  if (!event_is_captured && capture.streams.count(stream)) {
    return call.invalidate_capture("a capture waits for work outside it", cudaErrorStreamCaptureIsolation);
  }
  if (event_is_captured) capture.streams.insert(stream);
  return cudaSuccess;
}

// ---- Captures and graphs -----------------------------------------------------------------------------------------------------

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  Call call(__func__);
  state().capture = {new Graph, state().capture.id + 1, {stream}, /*invalidated=*/false};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* graph) {
  Call call(__func__);
  Capture& capture = state().capture;
  *graph = capture.invalidated ? nullptr : (cudaGraph_t)capture.graph;
  capture.graph = nullptr;
  capture.streams.clear();
  return capture.invalidated ? last_error = cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  Call call(__func__);
  const Capture& capture = state().capture;
  if (!capture.streams.count(stream)) {
    *status = cudaStreamCaptureStatusNone;
  } else {
    *status = capture.invalidated ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  }
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* graph, const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edges, size_t* dependency_count) {
  if (id) *id = state().capture.id;
  if (graph) *graph = (cudaGraph_t)state().capture.graph;
  if (dependencies) *dependencies = nullptr;
  if (edges) *edges = nullptr;
  if (dependency_count) *dependency_count = 0;
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t*, size_t* count) {
  *count = ((Graph*)graph)->nodes;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  Call call(__func__);
  delete (Graph*)graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  Call call(__func__);
  *executable = (cudaGraphExec_t) new Graph(*(Graph*)graph);
  state().counts["graphs"]++;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(executable, graph, flags);
}

// Freeing one graph invalidates the capture of another: https://github.com/pytorch/pytorch/issues/161037
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  Call call(__func__);
  if (cudaError_t error = call.forbid_during_capture()) return error;
  delete (Graph*)executable;
  state().counts["graphs"]--;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t) {
  Call call(__func__);
  for (auto [address, id] : ((Graph*)executable)->memory) {
    const Allocation* allocation = allocation_at(address);
    if (!allocation || allocation->id != id) {
      call.report("a replay uses freed memory");
      return last_error = cudaErrorIllegalAddress;
    }
  }
  return cudaSuccess;
}

// ---- cuBLAS. Parameters after the last one that is read are left out, which the C calling convention allows. -----------------

int cublasCreate_v2(void** handle) {
  *handle = new_handle();
  return Call(__func__).forbid_during_capture();
}

int cublasSetStream_v2(void* handle, void* stream) {
  Call call(__func__);
  state().stream_of_handle[handle] = stream;
  return 0;
}

int cublasSetWorkspace_v2(void* handle, void* workspace) {
  Call call(__func__);
  state().workspace_of_handle[handle] = workspace;
  return 0;
}

int cublasGetMathMode(void*, int* mode) {
  *mode = 0;
  return 0;
}

int cublasGetPointerMode_v2(void*, int* mode) {
  *mode = 0;
  return 0;
}

int cublasSgemm_v2(void* handle, int, int, int, int, int, void*, void* a, int, void* b, int, void*, void* c) {
  Call call(__func__);
  return call.enqueue(state().stream_of_handle[handle], {state().workspace_of_handle[handle], a, b, c});
}

int cublasSgemmStridedBatched(void* handle) {
  Call call(__func__);
  return call.enqueue(state().stream_of_handle[handle], {state().workspace_of_handle[handle]});
}

int cublasSgemv_v2(void* handle) {
  Call call(__func__);
  return call.enqueue(state().stream_of_handle[handle], {state().workspace_of_handle[handle]});
}

int cublasLtCreate(void** handle) {
  *handle = new_handle();
  return 0;
}

int cublasLtMatmulDescCreate(void** descriptor) {
  *descriptor = UNUSED_HANDLE;
  return 0;
}

int cublasLtMatrixLayoutCreate(void** layout) { return cublasLtMatmulDescCreate(layout); }
int cublasLtMatmulPreferenceCreate(void** preference) { return cublasLtMatmulDescCreate(preference); }

int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, void* results, int* count) {
  memset(results, 0, 96);  // one cublasLtMatmulHeuristicResult_t
  *count = 1;
  return 0;
}

int cublasLtMatmul(void*, void*, void*, void* a, void*, void* b, void*, void*, void* c, void*, void* d, void*, void*,
                   void* workspace, size_t, void* stream) {
  return Call(__func__).enqueue(stream, {a, b, c, d, workspace});
}

// ---- cuDNN, with the numbers of cudnn_graph.h --------------------------------------------------------------------------------

enum {
  CUDNN_TYPE_INT64 = 3,
  CUDNN_ATTR_ENGINEHEUR_RESULTS = 202,
  CUDNN_ATTR_ENGINECFG_ENGINE = 300,
  CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE = 402,
  CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS = 1001,
};

struct Descriptor {
  std::vector<const void*> memory;  // of a convolution's tensors
};

int cudnnCreate(void** handle) {
  *handle = new_handle();
  return Call(__func__).forbid_during_capture();
}

int cudnnSetStream(void* handle, void* stream) {
  Call call(__func__);
  state().stream_of_handle[handle] = stream;
  return 0;
}

int cudnnBackendCreateDescriptor(int, Descriptor** descriptor) {
  *descriptor = new Descriptor;
  return 0;
}

int cudnnBackendDestroyDescriptor(Descriptor* descriptor) {
  delete descriptor;
  return 0;
}

int cudnnBackendSetAttribute(Descriptor* descriptor, int attribute, int, long count, void** values) {
  if (attribute == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) descriptor->memory.assign(values, values + count);
  return 0;
}

// Every convolution has one engine, which needs a workspace of 1 MiB. Any other number is 0, and any other list is empty.
int cudnnBackendGetAttribute(void*, int attribute, int type, long capacity, long* count, void* values) {
  bool is_number = type == CUDNN_TYPE_INT64;
  bool is_engine = attribute == CUDNN_ATTR_ENGINEHEUR_RESULTS || attribute == CUDNN_ATTR_ENGINECFG_ENGINE;
  if (is_number && values && capacity) *(long*)values = attribute == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE ? 1 << 20 : 0;
  if (count) *count = is_number || is_engine;
  return 0;
}

int cudnnBackendExecute(void* handle, void*, Descriptor* tensors) {
  Call call(__func__);
  return call.enqueue(state().stream_of_handle[handle], tensors->memory);
}

int cudnnCreateTensorDescriptor(void** descriptor) {
  *descriptor = UNUSED_HANDLE;
  return 0;
}

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(void*, int, int, void*, void*, void*, void*, void*,
                                                             size_t* bytes) {
  *bytes = 0;
  return 0;
}

int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void*, int, int, void*, void*, size_t* bytes) {
  *bytes = 0;
  return 0;
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(void*, int, int, void*, void*, void*, void*, void*, void*, void*,
                                                      size_t* bytes) {
  *bytes = 0;
  return 0;
}

}  // extern "C"
