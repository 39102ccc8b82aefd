/* The little of OpenCL that the tracer uses. Handles are `void *`.
 * `python -m tests.tracing.check_layouts` holds the numbers against Khronos's headers.
 */
#include <stddef.h>
#include <stdint.h>

/* Places in the loader's dispatch table. */
enum {
    clGetDeviceInfo_ = 3, clGetContextInfo_ = 8, clCreateCommandQueue_ = 9,
    clGetCommandQueueInfo_ = 12, clCreateBuffer_ = 14, clCreateImage2D_ = 15,
    clCreateImage3D_ = 16, clGetMemObjectInfo_ = 20, clGetImageInfo_ = 21, clGetKernelInfo_ = 39,
    clGetEventInfo_ = 42, clRetainEvent_ = 43, clReleaseEvent_ = 44, clGetEventProfilingInfo_ = 45,
    clEnqueueReadBuffer_ = 48, clEnqueueWriteBuffer_ = 49, clEnqueueCopyBuffer_ = 50,
    clEnqueueReadImage_ = 51, clEnqueueWriteImage_ = 52, clEnqueueCopyImage_ = 53,
    clEnqueueCopyImageToBuffer_ = 54, clEnqueueCopyBufferToImage_ = 55, clEnqueueMapBuffer_ = 56,
    clEnqueueMapImage_ = 57, clEnqueueUnmapMemObject_ = 58, clEnqueueNDRangeKernel_ = 59,
    clEnqueueTask_ = 60, clSetEventCallback_ = 81, clSetMemObjectDestructorCallback_ = 83,
    clEnqueueReadBufferRect_ = 86, clEnqueueWriteBufferRect_ = 87, clEnqueueCopyBufferRect_ = 88,
    clCreateImage_ = 96, clEnqueueFillBuffer_ = 102, clEnqueueFillImage_ = 103,
    clEnqueueBarrierWithWaitList_ = 106, clCreateCommandQueueWithProperties_ = 123,
    clSVMAlloc_ = 126, clSVMFree_ = 127, clEnqueueSVMMemcpy_ = 129, clEnqueueSVMMemFill_ = 130,
    clCreateBufferWithProperties_ = 146, clCreateImageWithProperties_ = 147,
};

enum {
    CL_COMPLETE_ = 0, CL_PROFILING_INFO_NOT_AVAILABLE_ = -7, CL_INVALID_VALUE_ = -30,
    CL_QUEUE_PROFILING_ENABLE_ = 2, CL_QUEUE_ON_DEVICE_ = 4, CL_DEVICE_NAME_ = 0x102B,
    CL_DEVICE_UUID_KHR_ = 0x106A, CL_CONTEXT_DEVICES_ = 0x1081, CL_QUEUE_DEVICE_ = 0x1091,
    CL_QUEUE_PROPERTIES_ = 0x1093, CL_QUEUE_PROPERTIES_ARRAY_ = 0x1098, CL_MEM_SIZE_ = 0x1102,
    CL_MEM_ASSOCIATED_MEMOBJECT_ = 0x1107, CL_IMAGE_ELEMENT_SIZE_ = 0x1111,
    CL_KERNEL_FUNCTION_NAME_ = 0x1190, CL_EVENT_COMMAND_QUEUE_ = 0x11D0,
    CL_PROFILING_COMMAND_QUEUED_ = 0x1280, CL_PROFILING_COMMAND_START_ = 0x1282,
    CL_PROFILING_COMMAND_END_ = 0x1283, CL_DEVICE_TOPOLOGY_AMD_ = 0x4037,
    CL_DEVICE_PCI_BUS_INFO_KHR_ = 0x410F, CL_LAYER_API_VERSION_ = 0x4240,
    CL_LAYER_API_VERSION_100_ = 100,
};

enum { OPENCL_CALLS = 256 };
extern void *opencl_below[OPENCL_CALLS];

/* The next layer's function, which has the same type as ours. */
#define BELOW(name) ((__typeof__(&name))opencl_below[name##_])
#define WRAP(name) (table[name##_] = name)

static inline int32_t get_info(int call, void *object, uint32_t what, size_t room, void *value) {
    int32_t (*get)(void *, uint32_t, size_t, void *, size_t *) = opencl_below[call];
    return get(object, what, room, value, NULL);
}
#define INFO(call, object, what, value) get_info(call##_, object, what##_, sizeof(value), &(value))

uint32_t opencl_device(void *device);
uint32_t opencl_stream(void *queue);
void opencl_catch_up_memory(uint32_t device);
void opencl_wrap_commands(void **table);
void opencl_wrap_memory(void **table);
