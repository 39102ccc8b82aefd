/* opencl_program LAUNCHES [crash]: prints what it computed and what it sees of its queues.
 * With TRACE_LATE set, it turns tracing on once it has its buffers, as `gputui.trace` does.
 */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { N = 1024, BYTES = N * sizeof(int) };
static const char *source = "kernel void count_up(global int *x) { x[get_global_id(0)] += 1; }";

static void show(cl_command_queue queue, cl_mem buffer) {
    cl_ulong flags, listed[8], time;
    size_t size;
    cl_event event;
    clEnqueueFillBuffer(queue, buffer, &(int){0}, sizeof(int), 0, BYTES, 0, NULL, &event);
    clWaitForEvents(1, &event);
    clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL);
    clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof listed, listed, &size);
    printf("flags %d, %zu bytes listed, profiling %d\n", (int)flags, size,
           clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    clReleaseEvent(event);
}

int main(int count, char **words) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL)) return 2;
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_queue_properties timed[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_queue_properties plain[] = {CL_QUEUE_PROPERTIES, 0, 0};
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_mem x = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, NULL);
    cl_mem y = clCreateBuffer(context, CL_MEM_READ_WRITE, 2 * BYTES, NULL, NULL);
    show(queue, x);
    show(clCreateCommandQueue(context, device, 0, NULL), x);
    show(clCreateCommandQueueWithProperties(context, device, plain, NULL), x);
    show(clCreateCommandQueueWithProperties(context, device, timed, NULL), x);

    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 1, &device, "", NULL, NULL)) return 2;
    cl_kernel kernel = clCreateKernel(program, "count_up", NULL);
    clSetKernelArg(kernel, 0, sizeof x, &x);
    if (getenv("TRACE_LATE")) {
        void *tracer = dlopen(getenv("GPUTUI_TRACE_LIBRARY"), RTLD_LAZY);
        ((void (*)(int))dlsym(tracer, "gputui_choose"))(1);
    }
    int values[N] = {5};
    clEnqueueWriteBuffer(queue, x, CL_TRUE, 0, BYTES, values, 0, NULL, NULL);
    for (int left = atoi(words[1]); left; left--)
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){N}, &(size_t){64}, 0, NULL, NULL);
    printf("a bad launch %d\n",
           clEnqueueNDRangeKernel(queue, kernel, 9, NULL, &(size_t){N}, NULL, 0, NULL, NULL));
    clEnqueueCopyBuffer(queue, x, y, 0, 0, BYTES / 2, 0, NULL, NULL);
    int *mapped = clEnqueueMapBuffer(queue, y, CL_TRUE, CL_MAP_READ, 0, 8, 0, NULL, NULL, NULL);
    printf("%d %d\n", mapped[0], mapped[1]);
    clEnqueueUnmapMemObject(queue, y, mapped, 0, NULL, NULL);

    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8,
                           .image_height = 4};
    cl_mem image = clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, NULL);
    size_t origin[3] = {0}, region[3] = {8, 4, 1};
    clEnqueueCopyBufferToImage(queue, x, image, 0, origin, region, 0, NULL, NULL);
    clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, values, 0, NULL, NULL);
    clEnqueueReadBufferRect(queue, x, CL_TRUE, origin, origin, region, 0, 0, 0, 0, values + 1, 0,
                            NULL, NULL);
    printf("%d %d\n", values[0], values[1]);
    clSVMFree(context, clSVMAlloc(context, CL_MEM_READ_WRITE, 256, 0));
    clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL);
    clFinish(queue);
    clReleaseMemObject(clCreateBuffer(context, CL_MEM_READ_WRITE, 512, NULL, NULL));
    fflush(stdout);
    if (count > 2) usleep(200000), raise(SIGKILL);
    return 3;
}
