/* Times each kernel and transfer by its event, when the driver says that it has ended. */
#include "tracer.h"

#include "opencl.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_PENDING = 1 << 18, EXIT_PATIENCE_MS = 100 };

struct command {
    struct work work;
    int64_t queued_at;
    void *own_event;
    char name[];
};

static int64_t pending;
static pid_t first_pid;

/* A device has a clock of its own. A command cannot have been queued before we passed it on, nor
 * have ended after we heard of it, and the offset moves only as far as these two demand.
 */
static int64_t clock_offset(uint32_t device, int64_t least, int64_t most) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct { int64_t offset; bool is_known; } clocks[DEVICES];
    pthread_mutex_lock(&lock);
    int64_t offset = clocks[device].offset;
    if (!clocks[device].is_known || offset < least) offset = least;
    if (offset > most) offset = most;
    clocks[device].offset = offset;
    clocks[device].is_known = true;
    pthread_mutex_unlock(&lock);
    return offset;
}

static void ended(void *event, int32_t status, void *data) {
    struct command *command = data;
    int64_t queued, start, end;
    if (!status && !INFO(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_QUEUED, queued) &&
        !INFO(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START, start) &&
        !INFO(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, end) && start > 0 &&
        end >= start) {
        int64_t least = command->queued_at - (queued > 0 && queued < start ? queued : start);
        int64_t offset = clock_offset(command->work.device, least, now_ns() - end);
        command->work.start = start + offset;
        command->work.end = end + offset;
        put_work(command->work, command->name);
    } else {
        count_dropped(1);
    }
    ((int32_t(*)(void *))opencl_below[clReleaseEvent_])(event);
    free(command);
    count_pending(-1);
    ADD(pending, -1);
}

/* A driver may call back a little after the program's last wait has returned. */
static void wait_for_the_last(void) {
    for (int quiet_ms = 0; first_pid == getpid() && LOAD(pending) && quiet_ms < EXIT_PATIENCE_MS;) {
        int64_t before = LOAD(pending);
        sleep_ms(1);
        quiet_ms = LOAD(pending) < before ? quiet_ms : quiet_ms + 1;
    }
}

static void watch_exit(void) {
    first_pid = getpid();
    atexit(wait_for_the_last);
}

/* NULL if it is not traced. */
static struct command *prepare(int kind, const char *name, int64_t size) {
    if (!is_tracing()) return NULL;
    struct command *command =
        LOAD(pending) < MOST_PENDING ? calloc(1, sizeof *command + strlen(name) + 1) : NULL;
    if (!command) {
        count_dropped(1);
        return NULL;
    }
    command->work = (struct work){.kind = kind, .size = size};
    strcpy(command->name, name);
    command->queued_at = now_ns();
    return command;
}

static void **event_for(struct command *command, void **programs) {
    return programs || !command ? programs : &command->own_event;
}

static int32_t follow(struct command *command, void *queue, void **programs, int32_t status) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!command || status) {
        free(command);
        return status;
    }
    pthread_once(&once, watch_exit);
    void *event = *event_for(command, programs), *device = NULL;
    if (programs) ((int32_t(*)(void *))opencl_below[clRetainEvent_])(event);
    INFO(clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, device);
    command->work.device = opencl_device(device);
    command->work.stream = opencl_stream(queue);
    opencl_catch_up_memory(command->work.device);
    ADD(pending, 1);
    count_pending(1);
    int32_t (*call_back)(void *, int32_t, void *, void *) = opencl_below[clSetEventCallback_];
    if (call_back(event, CL_COMPLETE_, ended, command)) ended(event, CL_INVALID_VALUE_, command);
    return status;
}

/* Without a local size the driver chooses one and never tells, so no shape is given. */
static struct command *prepare_kernel(void *kernel, uint32_t dimensions, const size_t *global,
                                      const size_t *local) {
    char name[16384];
    if (!is_tracing()) return NULL;
    if (INFO(clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME, name)) *name = 0;
    struct command *command = prepare(KERNEL, name, NO_SIZE);
    for (uint32_t axis = 0; command && global && local && axis < 3; axis++) {
        size_t items = axis < dimensions ? global[axis] : 1;
        size_t block = axis < dimensions && local[axis] ? local[axis] : 1;
        command->work.grid[axis] = (items + block - 1) / block;
        command->work.block[axis] = block;
    }
    return command;
}

static int64_t volume(const size_t *region) {
    return region ? (int64_t)(region[0] * region[1] * region[2]) : NO_SIZE;
}

static int64_t image_bytes(void *image, const size_t *region) {
    size_t each;
    bool is_known = region && !INFO(clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE, each);
    return is_known ? volume(region) * (int64_t)each : NO_SIZE;
}

/* Every command takes a queue, its own arguments, the events to wait for, and its own event. */
#define WAITS uint32_t waits, void *const *wait_list, void **event
#define PASS(name, prepared, ...)                                                                  \
    struct command *command = prepared;                                                            \
    return follow(command, queue, event,                                                           \
                  BELOW(name)(queue, ##__VA_ARGS__, waits, wait_list, event_for(command, event)))
#define MOVE(name, text, bytes, ...) PASS(name, prepare(COPY, text, bytes), __VA_ARGS__)
typedef const size_t *triple;

static int32_t clEnqueueNDRangeKernel(void *queue, void *kernel, uint32_t dimensions, triple offset,
                                      triple global, triple local, WAITS) {
    PASS(clEnqueueNDRangeKernel, prepare_kernel(kernel, dimensions, global, local), kernel,
         dimensions, offset, global, local);
}

static int32_t clEnqueueTask(void *queue, void *kernel, WAITS) {
    PASS(clEnqueueTask, prepare_kernel(kernel, 1, &(size_t){1}, &(size_t){1}), kernel);
}

static int32_t clEnqueueBarrierWithWaitList(void *queue, WAITS) {
    PASS(clEnqueueBarrierWithWaitList, prepare(BARRIER, "Barrier", NO_SIZE));
}

#define TRANSFERS(Verb, text)                                                                      \
    static int32_t clEnqueue##Verb##Buffer(void *queue, void *buffer, uint32_t blocks, size_t at,  \
                                           size_t size, void *host, WAITS) {                       \
        MOVE(clEnqueue##Verb##Buffer, text, size, buffer, blocks, at, size, host);                 \
    }                                                                                              \
    static int32_t clEnqueue##Verb##BufferRect(                                                    \
        void *queue, void *buffer, uint32_t blocks, triple at, triple host_at, triple region,      \
        size_t row, size_t slice, size_t host_row, size_t host_slice, void *host, WAITS) {         \
        MOVE(clEnqueue##Verb##BufferRect, text, volume(region), buffer, blocks, at, host_at,       \
             region, row, slice, host_row, host_slice, host);                                      \
    }                                                                                              \
    static int32_t clEnqueue##Verb##Image(void *queue, void *image, uint32_t blocks, triple at,    \
                                          triple region, size_t row, size_t slice, void *host,     \
                                          WAITS) {                                                 \
        MOVE(clEnqueue##Verb##Image, text, image_bytes(image, region), image, blocks, at, region,  \
             row, slice, host);                                                                    \
    }
TRANSFERS(Read, "Memcpy DtoH")
TRANSFERS(Write, "Memcpy HtoD")

static int32_t clEnqueueCopyBuffer(void *queue, void *from, void *to, size_t from_at, size_t to_at,
                                   size_t size, WAITS) {
    MOVE(clEnqueueCopyBuffer, "Memcpy DtoD", size, from, to, from_at, to_at, size);
}

static int32_t clEnqueueCopyBufferRect(void *queue, void *from, void *to, triple from_at,
                                       triple to_at, triple region, size_t row, size_t slice,
                                       size_t to_row, size_t to_slice, WAITS) {
    MOVE(clEnqueueCopyBufferRect, "Memcpy DtoD", volume(region), from, to, from_at, to_at, region,
         row, slice, to_row, to_slice);
}

static int32_t clEnqueueCopyImage(void *queue, void *from, void *to, triple from_at, triple to_at,
                                  triple region, WAITS) {
    MOVE(clEnqueueCopyImage, "Memcpy DtoD", image_bytes(from, region), from, to, from_at, to_at,
         region);
}

static int32_t clEnqueueCopyImageToBuffer(void *queue, void *from, void *to, triple from_at,
                                          triple region, size_t to_at, WAITS) {
    MOVE(clEnqueueCopyImageToBuffer, "Memcpy DtoD", image_bytes(from, region), from, to, from_at,
         region, to_at);
}

static int32_t clEnqueueCopyBufferToImage(void *queue, void *from, void *to, size_t from_at,
                                          triple to_at, triple region, WAITS) {
    MOVE(clEnqueueCopyBufferToImage, "Memcpy DtoD", image_bytes(to, region), from, to, from_at,
         to_at, region);
}

static int32_t clEnqueueFillBuffer(void *queue, void *buffer, void *pattern, size_t pattern_size,
                                   size_t at, size_t size, WAITS) {
    MOVE(clEnqueueFillBuffer, "Memset", size, buffer, pattern, pattern_size, at, size);
}

static int32_t clEnqueueFillImage(void *queue, void *image, void *colour, triple at, triple region,
                                  WAITS) {
    MOVE(clEnqueueFillImage, "Memset", image_bytes(image, region), image, colour, at, region);
}

static int32_t clEnqueueSVMMemcpy(void *queue, uint32_t blocks, void *to, void *from, size_t size,
                                  WAITS) {
    MOVE(clEnqueueSVMMemcpy, "Memcpy", size, blocks, to, from, size);
}

static int32_t clEnqueueSVMMemFill(void *queue, void *to, void *pattern, size_t pattern_size,
                                   size_t size, WAITS) {
    MOVE(clEnqueueSVMMemFill, "Memset", size, to, pattern, pattern_size, size);
}

static int32_t clEnqueueUnmapMemObject(void *queue, void *memory, void *host, WAITS) {
    MOVE(clEnqueueUnmapMemObject, "Unmap", NO_SIZE, memory, host);
}

#define MAP(name, bytes, ...)                                                                      \
    struct command *command = prepare(COPY, "Map", bytes);                                         \
    int32_t status = 0;                                                                            \
    void *host =                                                                                   \
        BELOW(name)(queue, __VA_ARGS__, waits, wait_list, event_for(command, event), &status);     \
    follow(command, queue, event, status);                                                         \
    if (error) *error = status;                                                                    \
    return host

static void *clEnqueueMapBuffer(void *queue, void *buffer, uint32_t blocks, uint64_t flags,
                                size_t at, size_t size, WAITS, int32_t *error) {
    MAP(clEnqueueMapBuffer, size, buffer, blocks, flags, at, size);
}

static void *clEnqueueMapImage(void *queue, void *image, uint32_t blocks, uint64_t flags, triple at,
                               triple region, size_t *row, size_t *slice, WAITS, int32_t *error) {
    MAP(clEnqueueMapImage, image_bytes(image, region), image, blocks, flags, at, region, row,
        slice);
}

void opencl_wrap_commands(void **table) {
    WRAP(clEnqueueNDRangeKernel), WRAP(clEnqueueTask), WRAP(clEnqueueBarrierWithWaitList);
    WRAP(clEnqueueReadBuffer), WRAP(clEnqueueReadBufferRect), WRAP(clEnqueueReadImage);
    WRAP(clEnqueueWriteBuffer), WRAP(clEnqueueWriteBufferRect), WRAP(clEnqueueWriteImage);
    WRAP(clEnqueueCopyBuffer), WRAP(clEnqueueCopyBufferRect), WRAP(clEnqueueCopyImage);
    WRAP(clEnqueueCopyImageToBuffer), WRAP(clEnqueueCopyBufferToImage);
    WRAP(clEnqueueFillBuffer), WRAP(clEnqueueFillImage);
    WRAP(clEnqueueSVMMemcpy), WRAP(clEnqueueSVMMemFill);
    WRAP(clEnqueueMapBuffer), WRAP(clEnqueueMapImage), WRAP(clEnqueueUnmapMemObject);
}
