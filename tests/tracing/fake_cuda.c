/* Stands in for both libcuda and libcupti, as far as NVIDIA's documents describe them. It tests the
 * tracer's own logic; tests/hardware/check_tracing.py tests it on the real ones.
 */
#include "cupti.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RECORD_BYTES = 216, NOT_INITIALIZED = 15 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static buffer_request *request;
static buffer_return *give_back;
static uint64_t (*tools_clock)(void);
static uint8_t *buffer;
static size_t size, used, dropped;
static int is_ready, is_enabled[64], unfinished;
int calls_from_the_tool;

int cuInit(unsigned flags) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *tool = path ? dlopen(path, RTLD_NOW) : NULL;
    if (tool) ((int (*)(void))dlsym(tool, "InitializeInjection"))();
    is_ready = 1;
    return flags;
}

/* Two GPUs of the stand-in NVML, in the opposite order. */
int cuDeviceGetCount(int *count) { return *count = 2, is_ready ? 0 : 3; }
int cuDeviceGet(int *device, int ordinal) { return *device = 1 - ordinal, 0; }
int cuDeviceGetName(char *name, int room, int device) { return snprintf(name, room, "Fake") < 0; }
int cuDeviceGetUuid_v2(uint8_t *uuid, int device) {
    memcpy(uuid, (uint8_t[16]){[3] = device, [6] = 0x40, [8] = 0x80}, 16);
    return 0;
}

int cuptiGetTimestamp(uint64_t *now) {
    *now = tools_clock ? tools_clock() : time(NULL) * 1000000000ull;
    return 0;
}

int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void)) {
    return tools_clock = clock, 0;
}
int cuptiActivityRegisterCallbacks(buffer_request *one, buffer_return *other) {
    request = one, give_back = other;
    return getenv("FAKE_CUPTI_TOO_NEW") ? NOT_INITIALIZED : 0;
}
int cuptiActivityEnable(int kind) { return is_enabled[kind] = 1, 0; }
int cuptiActivityDisable(int kind) { return is_enabled[kind] = 0; }
int cuptiGetResultString(int code, const char **text) {
    return *text = "CUPTI_ERROR_NOT_INITIALIZED", 0;
}

int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *count) {
    return *count = dropped, dropped = 0;
}

int cuptiActivityGetNextRecord(uint8_t *bytes, size_t length, uint8_t **record) {
    *record = *record ? *record + RECORD_BYTES : bytes;
    return *record < bytes + length ? 0 : 12;
}

static void deliver(void) {
    if (buffer) give_back(NULL, 0, buffer, size, used);
    buffer = NULL, used = unfinished = 0;
}

int cuptiActivityFlushAll(uint32_t flags) {
    pthread_mutex_lock(&lock);
    calls_from_the_tool++;
    if (flags == FLUSH_FORCED || !unfinished) deliver();
    pthread_mutex_unlock(&lock);
    return 0;
}

static void add(const void *record, size_t length, int is_finished) {
    size_t most;
    pthread_mutex_lock(&lock);
    if (used + RECORD_BYTES > size) deliver();
    if (!buffer) request(&buffer, &size, &most);
    memcpy(buffer + used, record, length);
    used += RECORD_BYTES, unfinished += !is_finished;
    pthread_mutex_unlock(&lock);
}

/* With no duration, it never finishes. */
void launch(const char *name, int ordinal, int duration, int times) {
    struct kernel_record record = {KIND_CONCURRENT_KERNEL, .device = ordinal, .stream = 7,
                                   .grid = {4, 2, 1}, .block = {128, 1, 1}, .name = strdup(name)};
    while (is_enabled[KIND_CONCURRENT_KERNEL] && times--) {
        if (duration) cuptiGetTimestamp(&record.start), record.end = record.start + duration;
        add(&record, sizeof record, duration);
    }
}

void copy(int kind, int direction, int bytes) {
    struct copy_record record = {kind, direction, .bytes = bytes, .stream = 7};
    cuptiGetTimestamp(&record.start), record.end = record.start + 500;
    if (is_enabled[kind]) add(&record, sizeof record, 1);
}

void lose(int records) { dropped += records; }
