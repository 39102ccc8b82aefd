/* OpenCL's loader takes this as a layer, through OPENCL_LAYERS. Here are its devices and queues. */
#include "tracer.h"

#include "opencl.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PROPERTIES = 32 };

/* A queue is timed only if it was made so. The program is still told what it had asked for. */
struct queue {
    struct queue *next;
    void *handle;
    uint32_t stream;
    bool we_added_profiling;
    size_t asked_size;
    uint64_t asked[MOST_PROPERTIES];
};

void *opencl_below[OPENCL_CALLS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue *queues[1024];

static void describe(uint32_t number, void *device) {
    char name[256] = "OpenCL device", bus_id[32] = "";
    uint8_t uuid[16], amd[24];
    uint32_t pci[4];
    INFO(clGetDeviceInfo, device, CL_DEVICE_NAME, name);
    if (!INFO(clGetDeviceInfo, device, CL_DEVICE_PCI_BUS_INFO_KHR, pci))
        snprintf(bus_id, sizeof bus_id, "%04x:%02x:%02x.%x", pci[0], pci[1], pci[2], pci[3]);
    else if (!INFO(clGetDeviceInfo, device, CL_DEVICE_TOPOLOGY_AMD, amd))
        snprintf(bus_id, sizeof bus_id, "0000:%02x:%02x.%x", amd[21], amd[22], amd[23]);
    put_device(number, INFO(clGetDeviceInfo, device, CL_DEVICE_UUID_KHR, uuid) ? NULL : uuid,
               bus_id, name);
}

uint32_t opencl_device(void *device) {
    static void *known[DEVICES];
    uint32_t number = FIRST_OPENCL_DEVICE;
    pthread_mutex_lock(&lock);
    while (number < DEVICES - 1 && known[number] && known[number] != device) number++;
    bool is_new = !known[number];
    known[number] = device;
    pthread_mutex_unlock(&lock);
    if (is_new) describe(number, device);
    return number;
}

static struct queue **place_of(void *handle) {
    struct queue **place = &queues[(uintptr_t)handle / 16 % COUNT(queues)];
    while (*place && (*place)->handle != handle) place = &(*place)->next;
    return place;
}

static struct queue look_up(void *handle) {
    pthread_mutex_lock(&lock);
    struct queue *found = *place_of(handle), copy = found ? *found : (struct queue){0};
    pthread_mutex_unlock(&lock);
    return copy;
}

/* The entry of a released queue stays until its address is used again. */
static void *remembered(void *handle, bool we_added_profiling, const uint64_t *asked, size_t size) {
    static uint32_t last_stream;
    if (!handle) return NULL;
    pthread_mutex_lock(&lock);
    struct queue **place = place_of(handle);
    if (*place || (*place = calloc(1, sizeof **place))) {
        **place =
            (struct queue){(*place)->next, handle, ++last_stream, we_added_profiling, size, {0}};
        if (size) memcpy((*place)->asked, asked, size);
    }
    pthread_mutex_unlock(&lock);
    return handle;
}

uint32_t opencl_stream(void *queue) {
    uint32_t stream = look_up(queue).stream;
    return stream ? stream : NO_STREAM;
}

static void *clCreateCommandQueue(void *context, void *device, uint64_t flags, int32_t *error) {
    uint64_t timed = flags | CL_QUEUE_PROFILING_ENABLE_;
    void *queue = BELOW(clCreateCommandQueue)(context, device, timed, error);
    if (queue) return remembered(queue, timed != flags, NULL, 0);
    return remembered(BELOW(clCreateCommandQueue)(context, device, flags, error), false, NULL, 0);
}

static void *clCreateCommandQueueWithProperties(void *context, void *device, const uint64_t *asked,
                                                int32_t *error) {
    uint64_t timed[MOST_PROPERTIES + 2] = {0};
    size_t count = 0, flags_at = 0;
    for (; asked && asked[count] && count + 3 < MOST_PROPERTIES; count += 2) {
        memcpy(timed + count, asked + count, 2 * sizeof *asked);
        if (asked[count] == CL_QUEUE_PROPERTIES_) flags_at = count + 1;
    }
    if (!flags_at) timed[(flags_at = count + 1) - 1] = CL_QUEUE_PROPERTIES_;
    bool is_whole = !asked || !asked[count];
    if (is_whole && !(timed[flags_at] & (CL_QUEUE_PROFILING_ENABLE_ | CL_QUEUE_ON_DEVICE_))) {
        timed[flags_at] |= CL_QUEUE_PROFILING_ENABLE_;
        void *queue = BELOW(clCreateCommandQueueWithProperties)(context, device, timed, error);
        if (queue) return remembered(queue, true, asked, asked ? (count + 1) * sizeof *asked : 0);
    }
    void *queue = BELOW(clCreateCommandQueueWithProperties)(context, device, asked, error);
    return remembered(queue, false, NULL, 0);
}

static int32_t answer(const void *ours, size_t size, size_t room, void *value, size_t *used) {
    if (value && room < size) return CL_INVALID_VALUE_;
    if (value) memcpy(value, ours, size);
    if (used) *used = size;
    return 0;
}

static int32_t clGetCommandQueueInfo(void *handle, uint32_t what, size_t room, void *value,
                                     size_t *used) {
    struct queue queue = look_up(handle);
    if (queue.we_added_profiling && what == CL_QUEUE_PROPERTIES_ARRAY_ &&
        !BELOW(clGetCommandQueueInfo)(handle, what, 0, NULL, &(size_t){0}))
        return answer(queue.asked, queue.asked_size, room, value, used);
    int32_t status = BELOW(clGetCommandQueueInfo)(handle, what, room, value, used);
    if (queue.we_added_profiling && what == CL_QUEUE_PROPERTIES_ && value && !status)
        *(uint64_t *)value &= ~(uint64_t)CL_QUEUE_PROFILING_ENABLE_;
    return status;
}

static int32_t clGetEventProfilingInfo(void *event, uint32_t what, size_t room, void *value,
                                       size_t *used) {
    void *queue;
    if (!INFO(clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE, queue) &&
        look_up(queue).we_added_profiling)
        return CL_PROFILING_INFO_NOT_AVAILABLE_;
    return BELOW(clGetEventProfilingInfo)(event, what, room, value, used);
}

EXPORT int32_t clGetLayerInfo(uint32_t what, size_t room, void *value, size_t *used) {
    uint32_t version = CL_LAYER_API_VERSION_100_;
    if (what != CL_LAYER_API_VERSION_) return CL_INVALID_VALUE_;
    return answer(&version, sizeof version, room, value, used);
}

EXPORT int32_t clInitLayer(uint32_t count, void *const *below, uint32_t *our_count, void ***ours) {
    static void *table[OPENCL_CALLS];
    /* With two loaders in a process, the second would send the first one's calls astray. */
    if (table[0] || !is_recording()) return CL_INVALID_VALUE_;
    *our_count = count < OPENCL_CALLS ? count : OPENCL_CALLS;
    memcpy(opencl_below, below, *our_count * sizeof *below);
    memcpy(table, opencl_below, sizeof table);
    WRAP(clCreateCommandQueue);
    WRAP(clCreateCommandQueueWithProperties);
    WRAP(clGetCommandQueueInfo);
    WRAP(clGetEventProfilingInfo);
    opencl_wrap_commands(table);
    opencl_wrap_memory(table);
    *ours = table;
    return 0;
}
