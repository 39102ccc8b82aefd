/* Follows what the program holds in buffers, images and shared memory, by device. */
#include "tracer.h"

#include "opencl.h"
#include <search.h>
#include <stdlib.h>

struct allocation {
    void *address;
    uint32_t device;
    int64_t size;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t held[DEVICES], told[DEVICES];
static void *shared; /* A search tree of the allocations that have no destructor. */

static void change(uint32_t device, int64_t size) {
    pthread_mutex_lock(&lock);
    if ((held[device] += size) != told[device] && is_tracing()) {
        int64_t now = now_ns();
        struct work work = {.kind = MEMORY, .device = device, .stream = NO_STREAM, .start = now,
                            .end = now, .size = held[device]};
        put_work(work, held[device] < told[device] ? "Release" : "Allocate");
        told[device] = held[device];
    }
    pthread_mutex_unlock(&lock);
}

/* Programs allocate as they start, which is often before tracing comes on. */
void opencl_catch_up_memory(uint32_t device) { change(device, 0); }

/* Memory belongs to a context, and is counted for its first device. */
static struct allocation *allocated(void *context, void *address, size_t size) {
    void *devices[DEVICES];
    struct allocation *it;
    if (INFO(clGetContextInfo, context, CL_CONTEXT_DEVICES, devices) || !(it = malloc(sizeof *it)))
        return NULL;
    *it = (struct allocation){address, opencl_device(devices[0]), size};
    change(it->device, it->size);
    return it;
}

static void released(void *memory, void *data) {
    struct allocation *it = data;
    (void)memory;
    change(it->device, -it->size);
    free(it);
}

static void *counted(void *context, void *memory) {
    int32_t (*on_release)(void *, void *, void *) = opencl_below[clSetMemObjectDestructorCallback_];
    void *owner = NULL; /* An image may be a view of a buffer. */
    size_t size;
    if (!memory || INFO(clGetMemObjectInfo, memory, CL_MEM_SIZE, size)) return memory;
    INFO(clGetMemObjectInfo, memory, CL_MEM_ASSOCIATED_MEMOBJECT, owner);
    struct allocation *it = owner ? NULL : allocated(context, memory, size);
    if (it && on_release(memory, released, it)) released(memory, it);
    return memory;
}

#define CREATE(name, ...) return counted(context, BELOW(name)(context, __VA_ARGS__, host, error))
#define SOURCE void *host, int32_t *error

static void *clCreateBuffer(void *context, uint64_t flags, size_t size, SOURCE) {
    CREATE(clCreateBuffer, flags, size);
}

static void *clCreateBufferWithProperties(void *context, void *properties, uint64_t flags,
                                          size_t size, SOURCE) {
    CREATE(clCreateBufferWithProperties, properties, flags, size);
}

static void *clCreateImage(void *context, uint64_t flags, void *format, void *shape, SOURCE) {
    CREATE(clCreateImage, flags, format, shape);
}

static void *clCreateImageWithProperties(void *context, void *properties, uint64_t flags,
                                         void *format, void *shape, SOURCE) {
    CREATE(clCreateImageWithProperties, properties, flags, format, shape);
}

static void *clCreateImage2D(void *context, uint64_t flags, void *format, size_t width,
                             size_t height, size_t row, SOURCE) {
    CREATE(clCreateImage2D, flags, format, width, height, row);
}

static void *clCreateImage3D(void *context, uint64_t flags, void *format, size_t width,
                             size_t height, size_t depth, size_t row, size_t slice, SOURCE) {
    CREATE(clCreateImage3D, flags, format, width, height, depth, row, slice);
}

static int by_address(const void *one, const void *other) {
    const struct allocation *a = one, *b = other;
    return (a->address > b->address) - (a->address < b->address);
}

static void *clSVMAlloc(void *context, uint64_t flags, size_t size, uint32_t alignment) {
    void *address = BELOW(clSVMAlloc)(context, flags, size, alignment);
    struct allocation *it = address ? allocated(context, address, size) : NULL;
    pthread_mutex_lock(&lock);
    if (it) tsearch(it, &shared, by_address);
    pthread_mutex_unlock(&lock);
    return address;
}

static void clSVMFree(void *context, void *address) {
    pthread_mutex_lock(&lock);
    void **found = tfind(&(struct allocation){.address = address}, &shared, by_address);
    struct allocation *it = found ? *found : NULL;
    if (it) tdelete(it, &shared, by_address);
    pthread_mutex_unlock(&lock);
    if (it) released(address, it);
    BELOW(clSVMFree)(context, address);
}

void opencl_wrap_memory(void **table) {
    WRAP(clCreateBuffer), WRAP(clCreateBufferWithProperties);
    WRAP(clCreateImage), WRAP(clCreateImageWithProperties);
    WRAP(clCreateImage2D), WRAP(clCreateImage3D);
    WRAP(clSVMAlloc), WRAP(clSVMFree);
}
