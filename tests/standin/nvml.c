/* A stand-in libnvidia-ml.so.1 that replays tests/captures/h100 at the H100's measured call costs.
 * Built and configured by with_gpus.py, which generates trace.h. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef unsigned int u32;
typedef unsigned long long u64;
typedef struct {
    double util, mem_util, used, power, temp, sm_clock, mem_clock, reasons, gpm[10];
} Row;
#include "trace.h"

enum {
    OK,
    INVALID = 2,
    UNSUPPORTED,
    NO_PERMISSION,
    NOT_FOUND = 6,
    TOO_SMALL,
    TIMEOUT = 10,
    NO_FUNCTION = 13,
    LOST = 15,
    MISMATCH = 18
};
enum {
    FIELD_ECC_FIRST = 3,
    FIELD_ECC_LAST = 6,
    FIELD_MEMORY_TEMP = 82,
    FIELD_ENERGY = 83,
    FIELD_PCIE_REPLAYS = 94,
    FIELD_REMAPPED_CORRECTED = 142,
    FIELD_REMAPPED_UNCORRECTED,
    FIELD_REMAP_PENDING,
    FIELD_REMAP_FAILED,
    FIELD_NVLINK_SPEED = 164,
    FIELD_NVLINK_STATE,
    FIELD_POWER_MEAN = 185,
    FIELD_POWER_NOW,
    FIELD_NVLINK_ERRORS = 208,
    FIELD_NVLINK_RECOVERIES = 215,
    FIELD_RECOVERY_ACTION = 230,
    FIELD_SLOWDOWN_FIRST = 269,
    FIELD_SLOWDOWN_LAST = 271
};
enum { TYPE_U32 = 1, TYPE_U64 = 3 };
enum { SAMPLES_GPU = 1, SAMPLES_MEMORY };
enum { CLOCK_OF_MEMORY = 2, EVENT_XID = 8 };
enum { MAX_GPUS = 16, ROWS = sizeof TRACE / sizeof *TRACE };
static const double STEP_S = 0.25, FAULT_AT_S = 4, FAULT_FOR_S = 20, COLD_START_S = 1;
static const u64 TOTAL = 85520809984, RESERVED = 503316480;
static const u32 GPM_IDS[10] = {1, 2, 3, 5, 10, 11, 12, 13, 20, 21};

typedef struct {
    int gpu, mig;
} Device; /* mig: 0 for the whole GPU, else the instance from 1 */
static Device devices[MAX_GPUS][3];
static int gpus, held_row, xids_sent, idle_row, busy_row;
static u32 free_gpus;
static int own_rows[MAX_GPUS]; /* 0 for a GPU that is not held by itself */
static double started, epoch;
static const char *fault_name;

static double read_clock(clockid_t id) {
    struct timespec t;
    clock_gettime(id, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
static double now(void) { return read_clock(CLOCK_MONOTONIC); }
static void spend(double us) {
    for (double end = now() + us / 1e6; now() < end;) {
    }
}
static int fault(const char *name) { return !strcmp(fault_name, name); }
#include "simulated.h"
/* Whether the load changes faster than the capture's rows do. */
static int is_fine(void) { return fault("beat") || simulated(); }
static const Row *row_at(int gpu, double t) {
    if (simulated()) return simulated_row(gpu, t);
    if (free_gpus >> gpu & 1) return TRACE; /* before the workload started */
    if (own_rows[gpu]) return &TRACE[own_rows[gpu] + (long)(t / STEP_S + gpu) % 8];
    if (fault("beat")) return &TRACE[t - (long)t < 0.3 ? busy_row : idle_row];
    return &TRACE[held_row >= 0 ? held_row : ((long)((t - epoch) / STEP_S) + 40 * gpu) % ROWS];
}
/* Utilisation is a mean over the driver's period; periods are numbered from the clock's zero. The
 * buffer has whole periods, and the current rates only the second half of the last. */
typedef struct {
    u32 gpu, memory;
} Rates;
static const double PERIOD_S = 0.2;
static Rates rates_of(int gpu, long period, double part) {
    double util = 0, memory = 0;
    int steps = is_fine() ? 20 : 1;
    for (int i = 0; i < steps; i++) {
        const Row *r = row_at(gpu, (period + 1 - part * (i + 0.5) / steps) * PERIOD_S);
        util += r->util;
        memory += r->mem_util;
    }
    return (Rates){util / steps + 0.5, memory / steps + 0.5};
}

/* The gate of every device call. Faults hit the last GPU. */
static int enter(Device *d, double cost_us) {
    if (!d) abort(); /* the real library crashes too */
    double age = now() - started;
    if (d->gpu == gpus - 1 && age > FAULT_AT_S) {
        if (fault("lost")) return LOST;
        if (fault("hang"))
            while (now() - started < FAULT_AT_S + FAULT_FOR_S) usleep(50000);
    }
    spend(cost_us);
    return OK;
}
/* Begins a device call: spends its microseconds, and makes `r` the current row. */
#define ENTER(cost)                       \
    int status = enter(d, cost);          \
    if (status) return status;            \
    const Row *r = row_at(d->gpu, now()); \
    (void)r
#define GET(name, type, cost, supported, value)     \
    int nvmlDeviceGet##name(Device *d, type *out) { \
        ENTER(cost);                                \
        if (!(supported)) return UNSUPPORTED;       \
        *out = (value);                             \
        return OK;                                  \
    }
#define GET_BY(name, cost, value)                            \
    int nvmlDeviceGet##name(Device *d, u32 kind, u32 *out) { \
        ENTER(cost);                                         \
        *out = (value);                                      \
        return OK;                                           \
    }
#define ENGINE(name)                                                         \
    int nvmlDeviceGet##name##Utilization(Device *d, u32 *out, u32 *period) { \
        ENTER(3);                                                            \
        if (fault("mig")) return UNSUPPORTED;                                \
        *out = 0;                                                            \
        *period = 100000;                                                    \
        return OK;                                                           \
    }
#define HAS_NVLINK (fault("blackwell") || fault("links"))
#define HAS_GPM (!fault("consumer") && !fault("wsl") && !fault("unified") && !fault("old-driver"))

int nvmlInitWithFlags(u32 flags) {
    gpus = atoi(getenv("STANDIN_GPUS"));
    held_row = atoi(getenv("STANDIN_ROW"));
    char *rows = getenv("STANDIN_OWN_ROWS");
    for (int i = 0; rows && i < MAX_GPUS; i++) own_rows[i] = strtol(rows, &rows, 10);
    epoch = atof(getenv("STANDIN_EPOCH"));
    fault_name = getenv("STANDIN_FAULT");
    started = atof(getenv("STANDIN_START"));
    idle_row = atoi(getenv("STANDIN_IDLE_ROW"));
    busy_row = atoi(getenv("STANDIN_BUSY_ROW"));
    free_gpus = atoi(getenv("STANDIN_FREE"));
    for (int g = 0; g < MAX_GPUS; g++)
        for (int m = 0; m < 3; m++) devices[g][m] = (Device){g, m};
    return fault("mismatch") ? MISMATCH : OK;
}
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) {
    return code == MISMATCH ? "Driver/library version mismatch"
           : code == LOST   ? "GPU is lost"
                            : "Unknown Error";
}
int nvmlSystemGetDriverVersion(char *out, u32 n) {
    snprintf(out, n, fault("old-driver") ? "470.256.02" : "580.178.04");
    return OK;
}
int nvmlSystemGetNVMLVersion(char *out, u32 n) {
    snprintf(out, n, "13.580.178.04");
    return OK;
}
int nvmlSystemGetCudaDriverVersion(int *out) {
    *out = 13000;
    return OK;
}
int nvmlSystemGetCudaDriverVersion_v2(int *out) {
    *out = 13000;
    return OK;
}

/* Identity */
int nvmlDeviceGetCount_v2(u32 *out) {
    *out = gpus;
    return OK;
}
int nvmlDeviceGetHandleByIndex_v2(u32 i, Device **out) {
    if (i >= (u32)gpus) return INVALID;
    if (i == 0 && fault("denied")) return NO_PERMISSION;
    while (fault("cold") && now() - started < COLD_START_S * (i + 1)) usleep(10000);
    *out = devices[i];
    return OK;
}
int nvmlDeviceGetHandleByUUID(const char *uuid, Device **out) {
    u32 gpu, mig;
    if (sscanf(uuid, "%*3c-%8x-%4x", &gpu, &mig) != 2 || gpu >= (u32)gpus || mig > 2)
        return NOT_FOUND;
    *out = &devices[gpu][mig];
    return OK;
}
int nvmlDeviceGetUUID(Device *d, char *out, u32 n) {
    ENTER(3);
    snprintf(out, n, "%s-%08x-%04x-4000-8000-000000000000", d->mig ? "MIG" : "GPU", d->gpu, d->mig);
    return OK;
}
int nvmlDeviceGetName(Device *d, char *out, u32 n) {
    ENTER(3);
    const char *name = "NVIDIA H100 80GB HBM3";
    if (fault("wsl")) name = "\xf8\x95\xa0\x81";
    if (fault("consumer")) name = "NVIDIA GeForce RTX 4090";
    if (fault("unified")) name = "NVIDIA GB10";
    snprintf(out, n, "%s%s", name, d->mig ? " MIG 3g.40gb" : "");
    return OK;
}
int nvmlDeviceGetVbiosVersion(Device *d, char *out, u32 n) {
    ENTER(4);
    snprintf(out, n, "96.00.DA.00.0C");
    return OK;
}
typedef struct {
    char legacy[16];
    u32 domain, bus, device, id, subsystem;
    char bus_id[32];
} Pci;
int nvmlDeviceGetPciInfo_v3(Device *d, Pci *p) {
    ENTER(13);
    *p = (Pci){.bus = 0x10 + d->gpu, .id = 0x233010DE};
    snprintf(p->legacy, 16, "0000:%02X:00.0", p->bus & 255);
    snprintf(p->bus_id, 32, "00000000:%02X:00.0", p->bus);
    return OK;
}
int nvmlDeviceGetCudaComputeCapability(Device *d, int *major, int *minor) {
    ENTER(3);
    *major = 9;
    *minor = 0;
    return OK;
}
GET(Index, u32, 2, 1, d->gpu)
GET(MinorNumber, u32, 2, 1, d->gpu)
GET(Architecture, u32, 2, 1, 9)
GET(VirtualizationMode, u32, 2, 1, 1)
GET(PersistenceMode, u32, 7, 1, 1)
GET(ComputeMode, u32, 6, 1, 0)
GET(DisplayActive, u32, 229, 1, 0)
GET(DisplayMode, u32, 244, 1, 1)
GET(NumGpuCores, u32, 219, 1, 16896)
GET(MemoryBusWidth, u32, 154, 1, 5120)
GET(MaxPcieLinkGeneration, u32, 2, 1, 5)
GET(MaxPcieLinkWidth, u32, 3, 1, 16)
GET(CurrPcieLinkGeneration, u32, 2, 1, 5)
static int is_degraded(Device *d) { return fault("links") && d->gpu == gpus - 1; }
GET(CurrPcieLinkWidth, u32, 36, 1, is_degraded(d) ? 8 : 16)
#define ABSENT(name)                     \
    int nvmlDeviceGet##name(Device *d) { \
        ENTER(4);                        \
        return UNSUPPORTED;              \
    }
ABSENT(DriverModel)
ABSENT(DriverModel_v2)
ABSENT(AutoBoostedClocksEnabled)
ABSENT(NumaNodeId)
int nvmlDeviceGetNvLinkState(Device *d, u32 link, u32 *up) {
    ENTER(4);
    *up = !(is_degraded(d) && link == 7);
    return !HAS_NVLINK ? UNSUPPORTED : link < 18 ? OK : INVALID;
}
typedef struct {
    u32 version;
    unsigned char cluster[16];
    u32 status, clique;
    unsigned char state;
    u32 mask;
    unsigned char summary;
} Fabric;
enum { FABRIC_V3 = sizeof(Fabric) | 3 << 24, FABRIC_JOINED = 3 };
enum { FABRIC_HEALTHY = 1, FABRIC_LIMITED = 3 };
int nvmlDeviceGetGpuFabricInfoV(Device *d, Fabric *f) {
    ENTER(100);
    if (fault("old-driver")) return NO_FUNCTION;
    if (f->version != FABRIC_V3) return INVALID;
    f->state = HAS_NVLINK ? FABRIC_JOINED : 0;
    f->summary = is_degraded(d) ? FABRIC_LIMITED : FABRIC_HEALTHY;
    return OK;
}

/* Readings */
typedef struct {
    u64 total, free, used;
} Memory;
typedef struct {
    u32 version;
    u64 total, reserved, free, used;
} Memory2;
typedef struct {
    u32 sessions, fps, latency;
} Capture;
static u64 total(Device *d) { return d->mig ? TOTAL / 2 : TOTAL; }
static u64 used(Device *d, const Row *r) { return d->mig ? r->used / 2 : r->used; }
static u32 power_mw(const Row *r) {
    if (fault("beat"))
        return 0.3 * TRACE[busy_row].power + 0.7 * TRACE[idle_row].power; /* a mean of 1 s */
    return fault("power-spike") && now() - started > FAULT_AT_S &&
                   now() - started < FAULT_AT_S + 1.2
               ? ~0U
               : r->power;
}
static u64 energy_mj(int gpu) {
    double sum = 0, t = epoch, end = now();
    for (; t + STEP_S < end; t += STEP_S) sum += row_at(gpu, t)->power * STEP_S;
    return 30000000 + sum + row_at(gpu, t)->power * (end - t);
}
GET(UtilizationRates, Rates, 8, !fault("mig"),
    is_fine() ? rates_of(d->gpu, now() / PERIOD_S - 1, 0.5) : ((Rates){r->util, r->mem_util}))
GET(MemoryInfo, Memory, 21, !fault("unified"),
    ((Memory){total(d), total(d) - used(d, r) - RESERVED, used(d, r) + RESERVED}))
GET(BAR1MemoryInfo, Memory, 284, 1, ((Memory){1ULL << 37, (1ULL << 37) - (1 << 20), 1 << 20}))
GET(PowerUsage, u32, 2, 1, power_mw(r))
GET(EnforcedPowerLimit, u32, 2, 1, 700000)
GET(PowerManagementLimit, u32, 245, 1, 700000)
GET(PowerManagementDefaultLimit, u32, 2, 1, 700000)
GET(TotalEnergyConsumption, u64, 2800, !fault("wsl"), energy_mj(d->gpu))
GET(FanSpeed, u32, 293, fault("consumer"), 30 + r->temp / 2)
GET(NumFans, u32, 2, 1, fault("consumer"))
GET(PerformanceState, u32, 2, 1, 0)
GET(CurrentClocksThrottleReasons, u64, 2, 1, r->reasons)
GET(FBCStats, Capture, 10, 1, ((Capture){0}))
GET_BY(ClockInfo, 3, kind == CLOCK_OF_MEMORY ? r->mem_clock : r->sm_clock)
GET_BY(MaxClockInfo, 1500, kind == CLOCK_OF_MEMORY ? 2619 : 1980)
GET_BY(Temperature, 3, r->temp)
GET_BY(TemperatureThreshold, 3, kind == 0 ? 95 : kind == 1 ? 89 : 87)
ENGINE(Encoder)
ENGINE(Decoder)
ENGINE(Jpg)
ENGINE(Ofa)
int nvmlDeviceGetCurrentClocksEventReasons(Device *d, u64 *out) {
    return fault("old-driver") ? NO_FUNCTION : nvmlDeviceGetCurrentClocksThrottleReasons(d, out);
}
int nvmlDeviceGetTemperatureV(Device *d, u32 *t) {
    return fault("old-driver") ? NO_FUNCTION : nvmlDeviceGetTemperature(d, 0, &t[2]);
}
int nvmlDeviceGetMemoryInfo_v2(Device *d, Memory2 *m) {
    ENTER(20);
    if (fault("old-driver")) return NO_FUNCTION;
    if (fault("unified")) return UNSUPPORTED;
    *m = (Memory2){m->version, total(d), RESERVED, total(d) - used(d, r) - RESERVED, used(d, r)};
    return OK;
}
int nvmlDeviceGetPcieThroughput(Device *d, u32 rx, u32 *kib_s) {
    ENTER(700);
    usleep(20000);
    *kib_s = r->gpm[8 + !!rx] * 1024;
    return OK;
}
int nvmlDeviceGetEncoderStats(Device *d, u32 *sessions, u32 *fps, u32 *latency) {
    ENTER(11);
    *sessions = *fps = *latency = 0;
    return OK;
}
typedef struct {
    u64 time_us, value;
} Sample;
int nvmlDeviceGetSamples(Device *d, u32 kind, u64 since_us, u32 *type, u32 *n, Sample *out) {
    ENTER(out ? 1800 : 100);
    if (fault("mig") || (kind != SAMPLES_GPU && kind != SAMPLES_MEMORY)) return UNSUPPORTED;
    static double to_unix;
    if (!to_unix) to_unix = read_clock(CLOCK_REALTIME) - now();
    u32 room = *n;
    *type = TYPE_U32;
    *n = 0;
    for (long last = now() / PERIOD_S - 1, period = last - 70; period <= last; period++) {
        u64 time_us = ((period + 1) * PERIOD_S + to_unix) * 1e6;
        if (time_us <= since_us || period * PERIOD_S < epoch) continue;
        Rates rates = rates_of(d->gpu, period, 1);
        if (out && *n == room) break;
        if (out) out[*n] = (Sample){time_us, kind == SAMPLES_GPU ? rates.gpu : rates.memory};
        ++*n;
    }
    return *n ? OK : NOT_FOUND;
}

/* Health: the remap fault gives the last GPU two uncorrected errors and a row that waits for a
 * reset. */
static u32 needs_remap(Device *d) { return fault("remap") && d->gpu == gpus - 1; }
int nvmlDeviceGetTotalEccErrors(Device *d, u32 uncorrected, u32 counter, u64 *out) {
    ENTER(3);
    *out = uncorrected ? 2 * needs_remap(d) : 0;
    return fault("consumer") ? UNSUPPORTED : OK;
}
int nvmlDeviceGetRemappedRows(Device *d, u32 *corrected, u32 *uncorrected, u32 *pending,
                              u32 *failed) {
    ENTER(1100);
    *corrected = *failed = 0;
    *uncorrected = *pending = needs_remap(d);
    return fault("consumer") || fault("mig") ? UNSUPPORTED : OK;
}
GET(PcieReplayCounter, u32, 430, 1, is_degraded(d) ? 50 * (now() - started) : 1)
ABSENT(RetiredPagesPendingStatus)
ABSENT(NvLinkErrorCounter)
typedef struct {
    u32 id, scope;
    long long time, latency;
    u32 type, status;
    u64 value;
} Field;
int nvmlDeviceGetFieldValues(Device *d, int n, Field *f) {
    ENTER(7);
    for (; n--; f++) {
        *f = (Field){f->id, f->scope, read_clock(CLOCK_REALTIME) * 1e6, 0, TYPE_U32, OK, 0};
        if (f->id == FIELD_MEMORY_TEMP && !fault("consumer"))
            f->value = r->temp + 2;
        else if (f->id == FIELD_POWER_MEAN || f->id == FIELD_POWER_NOW)
            f->value = power_mw(r);
        else if (f->id >= FIELD_ECC_FIRST && f->id <= FIELD_ECC_LAST) {
            f->type = TYPE_U64;
            f->status = nvmlDeviceGetTotalEccErrors(d, f->id % 2 == 0, 0, &f->value);
        } else if (f->id >= FIELD_REMAPPED_CORRECTED && f->id <= FIELD_REMAP_FAILED &&
                   !fault("consumer")) {
            f->type = TYPE_U64;
            f->value = (f->id == FIELD_REMAPPED_UNCORRECTED || f->id == FIELD_REMAP_PENDING) &&
                       needs_remap(d);
        } else if (f->id == FIELD_NVLINK_SPEED && fault("blackwell"))
            f->value = 53125;
        else if (f->id == FIELD_NVLINK_STATE)
            f->status = nvmlDeviceGetNvLinkState(d, f->scope, (u32 *)&f->value);
        else if ((f->id == FIELD_NVLINK_ERRORS || f->id == FIELD_NVLINK_RECOVERIES) && HAS_NVLINK)
            f->type = TYPE_U64;
        else if (f->id >= FIELD_SLOWDOWN_FIRST && f->id <= FIELD_SLOWDOWN_LAST &&
                 !fault("old-driver")) {
            spend(f->id == FIELD_SLOWDOWN_FIRST ? 400 : 1500);
            f->type = TYPE_U64;
        } else if (f->id == FIELD_PCIE_REPLAYS)
            f->status = nvmlDeviceGetPcieReplayCounter(d, (u32 *)&f->value);
        else if (f->id == FIELD_RECOVERY_ACTION && !fault("old-driver"))
            f->value = needs_remap(d);
        else if (f->id == FIELD_ENERGY) {
            f->type = TYPE_U64;
            f->status = nvmlDeviceGetTotalEnergyConsumption(d, &f->value);
        } else
            f->status = UNSUPPORTED;
    }
    return OK;
}

/* Processes */
typedef struct {
    u32 pid;
    u64 memory;
    u32 gpu_instance, compute_instance;
} Process;
typedef struct {
    u32 pid;
    u64 time;
    u32 sm, memory, encoder, decoder;
} ProcessLoad;
enum { MAX_PIDS = 512 };
/* Words are PID, or PID@GPU. The file is read at every call, so jobs can come and go. */
static int pids_on(int gpu, u32 *pids) {
    if (simulated()) return simulated_pids(gpu, pids);
    char text[8192], *rest;
    int count = 0, length = snprintf(text, sizeof text / 2, "%s ", getenv("STANDIN_PIDS"));
    FILE *file = length < (int)sizeof text / 2 ? fopen(getenv("STANDIN_PID_FILE"), "r") : NULL;
    if (file) {
        text[length + fread(text + length, 1, sizeof text - length - 1, file)] = 0;
        fclose(file);
    }
    for (char *word = strtok_r(text, " \n", &rest); word && count < MAX_PIDS;
         word = strtok_r(NULL, " \n", &rest)) {
        char *at = strchr(word, '@');
        if (free_gpus >> gpu & 1 || (at && atoi(at + 1) != gpu)) continue;
        pids[count] = fault("container") ? 4000000u + count : strtoul(word, NULL, 10);
        count++;
    }
    return count;
}
#define PIDS            \
    u32 pids[MAX_PIDS]; \
    int pid_count = pids_on(d->gpu, pids)
int nvmlDeviceGetComputeRunningProcesses_v2(Device *d, u32 *n, Process *out) {
    ENTER(45);
    PIDS;
    u32 room = *n;
    if (room < (*n = pid_count)) return TOO_SMALL;
    for (int i = 0; i < pid_count; i++)
        out[i] = (Process){pids[i],
                           fault("wsl") ? ~0ULL : memory_of(d->gpu, pids[i], used(d, r) / pid_count),
                           fault("mig") ? 1 : ~0U, fault("mig") ? 0 : ~0U};
    return OK;
}
int nvmlDeviceGetComputeRunningProcesses_v3(Device *d, u32 *n, Process *out) {
    return fault("old-driver") ? NO_FUNCTION : nvmlDeviceGetComputeRunningProcesses_v2(d, n, out);
}
int nvmlDeviceGetGraphicsRunningProcesses_v2(Device *d, u32 *n, Process *out) {
    ENTER(34);
    *n = 0;
    return OK;
}
int nvmlDeviceGetGraphicsRunningProcesses_v3(Device *d, u32 *n, Process *out) {
    return fault("old-driver") ? NO_FUNCTION : nvmlDeviceGetGraphicsRunningProcesses_v2(d, n, out);
}
int nvmlDeviceGetProcessUtilization(Device *d, ProcessLoad *out, u32 *n, u64 since) {
    ENTER(850);
    PIDS;
    if (fault("mig") || fault("wsl")) return UNSUPPORTED;
    u32 room = *n;
    if (!(*n = pid_count) || fault("blackwell")) return NOT_FOUND;
    if (!out || room < *n) return TOO_SMALL;
    for (int i = 0; i < pid_count; i++)
        out[i] = (ProcessLoad){pids[i],
                               read_clock(CLOCK_REALTIME) * 1e6,
                               load_of(d->gpu, pids[i], r->util / pid_count),
                               r->mem_util / pid_count,
                               0,
                               0};
    return OK;
}
typedef struct {
    u64 time;
    u32 pid, sm, memory, encoder, decoder, jpeg, flow;
} ProcessLoad2;
typedef struct {
    u32 version, count;
    u64 since;
    ProcessLoad2 *out;
} ProcessLoads;
int nvmlDeviceGetProcessesUtilizationInfo(Device *d, ProcessLoads *q) {
    ENTER(850);
    PIDS;
    if (fault("old-driver")) return NO_FUNCTION;
    if (fault("mig") || fault("wsl")) return UNSUPPORTED;
    u32 room = q->count;
    if (!(q->count = pid_count)) return NOT_FOUND;
    if (!q->out || room < q->count) return TOO_SMALL;
    for (int i = 0; i < pid_count; i++)
        q->out[i] = (ProcessLoad2){read_clock(CLOCK_REALTIME) * 1e6, pids[i], r->util / pid_count,
                                   r->mem_util / pid_count};
    return OK;
}

/* MIG */
int nvmlDeviceGetMigMode(Device *d, u32 *current, u32 *pending) {
    ENTER(215);
    *current = *pending = fault("mig");
    return HAS_GPM ? OK : UNSUPPORTED;
}
int nvmlDeviceIsMigDeviceHandle(Device *d, u32 *out) {
    ENTER(2);
    *out = d->mig > 0;
    return OK;
}
int nvmlDeviceGetMigDeviceHandleByIndex(Device *d, u32 i, Device **out) {
    ENTER(85);
    if (!fault("mig") || i > 1) return NOT_FOUND;
    *out = &devices[d->gpu][i + 1];
    return OK;
}
GET(MaxMigDeviceCount, u32, 85, 1, fault("mig") ? 7 : 0)
GET(GpuInstanceId, u32, 3, d->mig, d->mig)
GET(ComputeInstanceId, u32, 3, d->mig, 0)
GET(DeviceHandleFromMigDeviceHandle, Device *, 3, d->mig, devices[d->gpu])

/* GPM: means between two samples. Like the H100, it answers 0 for spans under 50 ms. */
typedef struct {
    int gpu;
    double time;
} GpmSample;
typedef struct {
    u32 version, count;
    GpmSample *first, *second;
    struct {
        u32 id, status;
        double value;
        char *info[3];
    } metric[];
} GpmQuery;
int nvmlGpmQueryDeviceSupport(Device *d, u32 *support) {
    ENTER(8);
    support[1] = HAS_GPM;
    return fault("old-driver") ? NO_FUNCTION : OK;
}
int nvmlGpmSampleAlloc(GpmSample **out) {
    *out = calloc(1, sizeof **out);
    return OK;
}
int nvmlGpmSampleFree(GpmSample *s) {
    free(s);
    return OK;
}
int nvmlGpmSampleGet(Device *d, GpmSample *s) {
    ENTER(51);
    *s = (GpmSample){d->gpu, now()};
    return HAS_GPM ? OK : UNSUPPORTED;
}
int nvmlGpmMigSampleGet(Device *d, u32 instance, GpmSample *s) {
    return fault("mig") ? nvmlGpmSampleGet(d, s) : UNSUPPORTED;
}
int nvmlGpmMetricsGet(GpmQuery *q) {
    double from = q->first->time, to = q->second->time;
    if (!from || to <= from) return INVALID;
    for (u32 i = 0; i < q->count; i++) {
        int k = 0, rows = 0;
        if (q->metric[i].id == 1) spend(1400); /* The load alone asks the driver, on an H200. */
        while (k < 10 && GPM_IDS[k] != q->metric[i].id) k++;
        double sum = 0;
        for (double t = to; k < 10 && t > from; t -= is_fine() ? 0.01 : STEP_S, rows++)
            sum += row_at(q->first->gpu, t)->gpm[k];
        if (k < 8) sum *= fault("gpm-zero") ? 0 : fault("gpm-over") ? 3 : 1;
        q->metric[i].status = k < 10 ? OK : UNSUPPORTED;
        q->metric[i].value = rows && to - from >= 0.05 ? sum / rows : 0;
    }
    return OK;
}

/* Events: two XIDs, a second apart. */
typedef struct {
    Device *device;
    u64 type, data;
    u32 gpu_instance, compute_instance;
} Event;
GET(SupportedEventTypes, u64, 2, !fault("wsl"), 65439)
int nvmlEventSetCreate(void **set) {
    *set = &xids_sent;
    return OK;
}
int nvmlEventSetFree(void *set) { return OK; }
int nvmlDeviceRegisterEvents(Device *d, u64 types, void *set) { return enter(d, 5); }
int nvmlEventSetWait_v2(void *set, Event *e, u32 timeout_ms) {
    double wait = timeout_ms / 1e3, due = started + FAULT_AT_S + xids_sent - now();
    if (!(fault("xid") || fault("xid-fatal")) || xids_sent == 2 || due > wait) {
        usleep(wait * 1e6);
        return TIMEOUT;
    }
    if (due > 0) usleep(due * 1e6);
    xids_sent++;
    *e = (Event){devices[gpus - 1], EVENT_XID,
                 fault("xid")     ? 31
                 : xids_sent == 1 ? 13
                                  : 95,
                 ~0U, ~0U};
    return OK;
}
