/* CUDA's driver loads this through CUDA_INJECTION64_PATH, and CUPTI reports each kernel and copy.
 * It takes no CUPTI subscription, which would lock out a profiler that the program starts itself.
 */
#include "tracer.h"

#include "cupti.h"
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { POLL_MS = 10, FLUSH_EVERY_MS = 100 };
enum { BUFFERS = 256, SMALLEST_BUFFER = 16 << 10, LARGEST_BUFFER = 1 << 20 };

static struct {
    int (*register_buffers)(buffer_request *, buffer_return *);
    int (*register_clock)(uint64_t (*)(void));
    int (*enable)(int kind), (*disable)(int kind), (*flush)(uint32_t flags);
    int (*next_record)(uint8_t *buffer, size_t used, uint32_t **record);
    int (*dropped)(void *context, uint32_t stream, size_t *count);
    int (*timestamp)(uint64_t *now);
    int (*explain)(int result, const char **text);
} cupti;

static const int KINDS[] = {KIND_CONCURRENT_KERNEL, KIND_MEMCPY, KIND_MEMSET, KIND_MEMCPY2};
static const char *const COPY_NAMES[] = {
    "Memcpy",      "Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA", "Memcpy AtoH", "Memcpy AtoA",
    "Memcpy AtoD", "Memcpy DtoA", "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP",
};

static pthread_mutex_t cupti_lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t attached_pid; /* A forked child has no CUDA, and must leave CUPTI alone. */
static bool is_enabled, is_finished, has_our_clock, knows_devices;

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static struct { uint8_t *bytes; bool is_lent; } pool[BUFFERS];

/* CUPTI keeps a buffer while any kernel in it runs, which on a busy GPU is until it is full. So
 * buffers are sized to fill in a fraction of a second, and a crash loses little.
 */
static size_t next_buffer_size(void) {
    static size_t size = SMALLEST_BUFFER;
    static int64_t asked_at;
    int64_t now = now_ns(), waited_ms = (now - asked_at) / 1000000;
    asked_at = now;
    if (waited_ms < 50 && size < LARGEST_BUFFER) size *= 2;
    for (; waited_ms > 200 && size > SMALLEST_BUFFER; waited_ms /= 2) size /= 2;
    return size;
}

/* With none left, CUPTI drops records and counts them. */
static void lend_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = NULL;
    *size = *most_records = 0;
    pthread_mutex_lock(&pool_lock);
    for (size_t at = 0; at < BUFFERS && !*buffer; at++) {
        if (pool[at].is_lent) continue;
        if (!pool[at].bytes && !(pool[at].bytes = malloc(LARGEST_BUFFER))) break;
        pool[at].is_lent = true;
        *buffer = pool[at].bytes;
        *size = next_buffer_size();
    }
    pthread_mutex_unlock(&pool_lock);
    if (*buffer) count_pending(1);
}

static void put_timed(struct work work, const char *name) {
    /* CUPTI gives no times for what had not finished at exit, or found no room on the GPU. */
    if (work.start > 0 && work.end >= work.start) put_work(work, name);
    else count_dropped(1);
}

static void put_kernel(const struct kernel_record *record) {
    struct work work = {.kind = KERNEL, .device = record->device, .stream = record->stream,
                        .start = record->start, .end = record->end, .size = NO_SIZE};
    memcpy(work.grid, record->grid, sizeof work.grid);
    memcpy(work.block, record->block, sizeof work.block);
    put_timed(work, record->name);
}

static void put_copy(const struct copy_record *record) {
    struct work work = {.kind = COPY, .device = record->device, .stream = record->stream,
                        .start = record->start, .end = record->end, .size = record->bytes};
    size_t direction = record->direction < COUNT(COPY_NAMES) ? record->direction : 0;
    put_timed(work, record->kind == KIND_MEMSET ? "Memset" : COPY_NAMES[direction]);
}

static void count_cuptis_drops(void *context, uint32_t stream) {
    size_t dropped = 0;
    if (!cupti.dropped(context, stream, &dropped)) count_dropped(dropped);
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    (void)size;
    for (uint32_t *record = NULL; used && !cupti.next_record(buffer, used, &record);) {
        if (*record == KIND_CONCURRENT_KERNEL) put_kernel((void *)record);
        if (*record == KIND_MEMCPY || *record == KIND_MEMSET || *record == KIND_MEMCPY2)
            put_copy((void *)record);
    }
    count_cuptis_drops(context, stream);
    pthread_mutex_lock(&pool_lock);
    size_t at = 0;
    while (at < BUFFERS && pool[at].bytes != buffer) at++;
    if (at < BUFFERS) pool[at].is_lent = false;
    pthread_mutex_unlock(&pool_lock);
    if (buffer && at < BUFFERS) count_pending(-1);
}

static int set_enabled(bool wanted) {
    int failure = 0;
    for (size_t at = 0; at < COUNT(KINDS) && !failure; at++)
        failure = (wanted ? cupti.enable : cupti.disable)(KINDS[at]);
    STORE(is_enabled, wanted);
    return failure;
}

static uint64_t monotonic_clock(void) { return now_ns(); }

static bool uses_our_clock(void) {
    uint64_t before = now_ns(), theirs = 0;
    return !cupti.timestamp(&theirs) && before <= theirs && theirs <= (uint64_t)now_ns();
}

static void stand_back(void) {
    STORE(is_finished, true);
    put_note(PROBLEM, 0, "it started a profiler of its own, which may lack its first kernels, "
                         "while this recording lacks the later ones");
}

/* CUPTI has one client. PyTorch's profiler replaces the buffers and the clock, and we notice the
 * clock. From then on, a call of ours could only spoil its results.
 */
static bool is_ours(void) {
    if (!is_finished && has_our_clock && !uses_our_clock()) stand_back();
    return !is_finished;
}

void cuda_follow_switch(void) {
    if (LOAD(attached_pid) != getpid()) return;
    pthread_mutex_lock(&cupti_lock);
    if (is_tracing() != is_enabled && is_ours()) set_enabled(!is_enabled);
    pthread_mutex_unlock(&cupti_lock);
}

/* An ordinal means nothing outside its process. The driver answers once cuInit has returned. */
static void describe_devices(void) {
    if (LOAD(knows_devices)) return;
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver) return;
    int (*get_count)(int *) = dlsym(driver, "cuDeviceGetCount");
    int (*get)(int *, int) = dlsym(driver, "cuDeviceGet");
    int (*get_name)(char *, int, int) = dlsym(driver, "cuDeviceGetName");
    int (*get_uuid)(uint8_t *, int) = dlsym(driver, "cuDeviceGetUuid_v2"); /* Knows MIG. */
    int count, device;
    if (!get_count || !get || !get_name || !get_uuid || get_count(&count)) return;
    for (int ordinal = 0; ordinal < count && ordinal < FIRST_OPENCL_DEVICE; ordinal++) {
        uint8_t uuid[16];
        char name[128];
        if (get(&device, ordinal) || get_uuid(uuid, device) || get_name(name, sizeof name, device))
            return;
        put_device(ordinal, uuid, "", name);
    }
    STORE(knows_devices, true);
}

static void *watch(void *unused) {
    for (unsigned polls = 1; !LOAD(is_finished); polls++) {
        sleep_ms(POLL_MS);
        if (!LOAD(is_finished)) describe_devices();
        cuda_follow_switch();
        if (polls % (FLUSH_EVERY_MS / POLL_MS)) continue;
        pthread_mutex_lock(&cupti_lock);
        if (is_ours()) cupti.flush(0);
        pthread_mutex_unlock(&cupti_lock);
    }
    return unused;
}

static void finish(void) {
    struct timespec deadline = {time(NULL) + 5, 0}; /* `exit` may have interrupted the holder. */
    if (attached_pid != getpid() || pthread_mutex_timedlock(&cupti_lock, &deadline)) return;
    if (is_ours()) {
        describe_devices();
        cupti.flush(FLUSH_FORCED);
        count_cuptis_drops(NULL, 0);
    }
    STORE(is_finished, true);
    pthread_mutex_unlock(&cupti_lock);
}

static bool bind_functions(void *library) {
    return (cupti.register_buffers = dlsym(library, "cuptiActivityRegisterCallbacks")) &&
           (cupti.register_clock = dlsym(library, "cuptiActivityRegisterTimestampCallback")) &&
           (cupti.enable = dlsym(library, "cuptiActivityEnable")) &&
           (cupti.disable = dlsym(library, "cuptiActivityDisable")) &&
           (cupti.flush = dlsym(library, "cuptiActivityFlushAll")) &&
           (cupti.next_record = dlsym(library, "cuptiActivityGetNextRecord")) &&
           (cupti.dropped = dlsym(library, "cuptiActivityGetNumDroppedRecords")) &&
           (cupti.timestamp = dlsym(library, "cuptiGetTimestamp")) &&
           (cupti.explain = dlsym(library, "cuptiGetResultString"));
}

/* `why` keeps the first failure. */
static bool attach(const char *path, int flags, char why[static 200]) {
    void *library = dlopen(path, RTLD_LAZY | flags);
    const char *text = library ? "too old" : dlerror();
    if (!library && flags) return false;
    if (library && bind_functions(library)) {
        int failure = cupti.register_clock(monotonic_clock);
        if (!failure) failure = cupti.register_buffers(lend_buffer, take_buffer);
        if (!failure) failure = set_enabled(true);
        if (!failure) return true;
        cupti.explain(failure, &text);
    }
    const char *name = strrchr(path, '/');
    if (!*why) snprintf(why, 200, "%.30s: %.90s", name ? name + 1 : path, text);
    return false;
}

/* A CUPTI that the program has loaded comes first: a second one would fight it for the driver. */
static bool attach_any(char why[static 200]) {
    static const char *const LOADED[] = {"libcupti.so.14", "libcupti.so.13", "libcupti.so.12",
                                         "libcupti.so.11.8", "libcupti.so.11.7"};
    bool attached = false;
    for (size_t at = 0; at < COUNT(LOADED) && !attached; at++)
        attached = attach(LOADED[at], RTLD_NOLOAD, why);
    const char *listed = getenv("GPUTUI_TRACE_CUPTIS");
    char *paths = strdup(listed ? listed : ""), *rest = paths;
    for (char *path; !attached && (path = strsep(&rest, "\n"));)
        attached = *path && attach(path, 0, why);
    free(paths);
    return attached;
}

static void start(void) {
    char why[200] = "", problem[300];
    if (!attach_any(why)) {
        snprintf(problem, sizeof problem, "no CUPTI works (%s); set GPUTUI_CUPTI to one that fits "
                 "the driver and the GPU", *why ? why : "none was found");
        put_note(PROBLEM, 0, problem);
        return;
    }
    has_our_clock = uses_our_clock();
    STORE(attached_pid, getpid());
    cuda_follow_switch();
    atexit(finish);
    /* The program's signals must never land on our thread. */
    sigset_t all, programs;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &programs);
    if (!pthread_create(&thread, NULL, watch, NULL)) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &programs, NULL);
}

EXPORT int InitializeInjection(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (is_recording()) pthread_once(&once, start);
    return 1;
}
