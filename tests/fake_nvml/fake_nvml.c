/* A stand-in for libnvidia-ml.so.1, driven by the file that FAKE_NVML_STATE names.
 *
 * Each line is "OWNER KEY VALUE". OWNER is a card's slot, or -1 for the system. A value that is absent is
 * "not supported". The key "!FUNCTION" or "!*" gives an error code, HANG or CRASH.
 * The key "#N" is field N: its value's type, then its value for each link, or one for the card.
 * With -DOLD_DRIVER the newer functions are left out. With -DREAL_HEADER the compiler checks the signatures
 * against NVIDIA's nvml.h. Not thread-safe.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#ifdef REAL_HEADER
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#else
#include "types.h"
#endif

enum { OK, UNINITIALIZED, INVALID, UNSUPPORTED, NOT_FOUND = 6, TOO_SMALL, WRONG_VERSION = 25 };
enum { HANG = -1, CRASH = -2 };
enum { SYSTEM = -1, MOST_CARDS = 64, MOST_ENTRIES = 8192, BUCKETS = 1024, MOST_FIELDS = 300, MOST_LINKS = 18 };

/* Benchmarks count this library's time as its caller's, so entries are hashed and parsed once. */
typedef struct entry {
    struct entry *next;
    int owner, code;
    char *key, *value;
    int count;
    unsigned long long *numbers;
} entry;

static entry entries[MOST_ENTRIES], *buckets[BUCKETS], *fields_of[MOST_CARDS][MOST_FIELDS];
static int entry_count, errors_planned, started;
static FILE *calls;
static int slots[MOST_CARDS]; /* by NVML index; as in the real library, fixed at the start */
static unsigned card_count;

static entry **bucket(int owner, const char *key) {
    unsigned hash = owner;
    while (*key) hash = hash * 31 + *key++;
    return &buckets[hash % BUCKETS];
}

static const entry *entry_of(int owner, const char *key) {
    for (entry *each = *bucket(owner, key); each; each = each->next)
        if (each->owner == owner && strcmp(each->key, key) == 0) return each;
    return NULL;
}

static const char *find(int owner, const char *key) {
    const entry *found = entry_of(owner, key);
    return found ? found->value : NULL;
}

static unsigned long long number(int owner, const char *key) {
    const entry *found = entry_of(owner, key);
    return found && found->count ? found->numbers[0] : 0;
}

static FILE *open_record(const char *ending) {
    char path[4096];
    snprintf(path, sizeof path, "%s.%s", getenv("FAKE_NVML_STATE"), ending);
    return fopen(path, "a");
}

static void add_entry(int owner, const char *key, const char *value) {
    unsigned long long numbers[1 + MOST_LINKS];
    int count = 0;
    for (char *end, *text = (char *)value; count <= MOST_LINKS; text = end, count++) {
        numbers[count] = strtoull(text, &end, 10);
        if (end == text) break;
    }
    size_t size = count * sizeof *numbers;
    entry *added = &entries[entry_count++], **head = bucket(owner, key);
    *added = (entry){*head, owner, atoi(value), strdup(key), strdup(value), count, malloc(size + 1)};
    memcpy(added->numbers, numbers, size);
    *head = added;
    if (key[0] == '!') errors_planned = 1;
    if (key[0] == '#') fields_of[owner][atoi(key + 1)] = added;
}

static void drop_entries(void) {
    for (entry *each = entries; each < entries + entry_count; each++) {
        if (each->key[0] == '#') fields_of[each->owner][atoi(each->key + 1)] = NULL;
        free(each->key), free(each->value), free(each->numbers);
    }
    memset(buckets, 0, sizeof buckets);
    entry_count = errors_planned = 0;
}

/* The file is replaced, never edited, so the open one has no links left once it is stale. */
static void refresh(void) {
    static FILE *file;
    struct stat status;
    if (file && fstat(fileno(file), &status) == 0 && status.st_nlink > 0) return;
    if (file) fclose(file);
    const char *path = getenv("FAKE_NVML_STATE");
    file = path ? fopen(path, "r") : NULL;
    drop_entries();
    int owner;
    char key[64], value[4096];
    while (file && entry_count < MOST_ENTRIES && fscanf(file, "%d %63s %4095[^\n]", &owner, key, value) == 3)
        add_entry(owner, key, value);
    if (!calls && find(SYSTEM, "record_calls") && (calls = open_record("calls"))) setlinebuf(calls);
}

static int planned_error(int owner, const char *function) {
    if (!errors_planned) return OK;
    char key[64];
    snprintf(key, sizeof key, "!%s", function);
    char *suffix = strstr(key, "_v");
    if (suffix) *suffix = 0;
    const entry *plan = entry_of(owner, key);
    if (!plan) plan = entry_of(SYSTEM, key);
    if (!plan) plan = entry_of(owner, "!*");
    if (!plan) plan = entry_of(SYSTEM, "!*");
    return plan ? plan->code : OK;
}

static void note_hang(void) {
    FILE *file = open_record("hangs");
    if (!file) return;
    fprintf(file, "%d\n", getpid());
    fclose(file);
}

static int enter(int owner, const char *function) {
    for (int waits = 0;; waits++) {
        refresh();
        if (calls && !waits) fprintf(calls, "%s\n", function);
        int code = planned_error(owner, function);
        if (code == CRASH) raise(SIGSEGV);
        if (code != HANG) return code;
        if (!waits) note_hang();
        usleep(10000);
    }
}

#define ENTER(owner)                            \
    if (!started) return UNINITIALIZED;         \
    int slot = (owner), code = enter(slot, __func__); \
    if (code) return code
#define ENTER_CARD ENTER(*(int *)device)
#define NEED(key) if (!find(slot, key)) return UNSUPPORTED
#define GIVE(target, key) NEED(key); target = number(slot, key); return OK

static int give_text(int owner, const char *key, char *buffer, unsigned size) {
    const char *text = find(owner, key);
    if (!text) return UNSUPPORTED;
    if (strlen(text) >= size) return TOO_SMALL;
    strcpy(buffer, text);
    return OK;
}

/* The value is "PID BYTES PID BYTES ...", or "none". */
static int give_processes(int slot, const char *key, unsigned *count, nvmlProcessInfo_t *processes) {
    NEED(key);
    const char *text = find(slot, key);
    unsigned room = *count, pid;
    unsigned long long bytes;
    int length;
    for (*count = 0; sscanf(text, "%u %llu%n", &pid, &bytes, &length) == 2; text += length, ++*count)
        if (*count < room) processes[*count] = (nvmlProcessInfo_t){pid, bytes, ~0u, ~0u};
    return *count > room ? TOO_SMALL : OK;
}

#define SYSTEM_TEXT(function, key) \
    nvmlReturn_t function(char *text, unsigned size) { ENTER(SYSTEM); return give_text(slot, key, text, size); }
#define CARD_TEXT(function, key)                                            \
    nvmlReturn_t function(nvmlDevice_t device, char *text, unsigned size) { \
        ENTER_CARD;                                                         \
        return give_text(slot, key, text, size);                            \
    }
#define CARD_NUMBER(function, type, key) \
    nvmlReturn_t function(nvmlDevice_t device, type *value) { ENTER_CARD; GIVE(*value, key); }
#define CARD_PROCESSES(function, key)                                                           \
    nvmlReturn_t function(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *processes) { \
        ENTER_CARD;                                                                             \
        return give_processes(slot, key, count, processes);                                     \
    }

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    int code = enter(SYSTEM, "nvmlInit");
    if (code) {
        puts("NVIDIA's stub library also prints a warning here");
        fflush(stdout);
        return code;
    }
    card_count = 0;
    for (int slot = 0; slot < MOST_CARDS; slot++)
        if (number(slot, "listed")) slots[card_count++] = slot;
    started = 1;
    return OK;
}

nvmlReturn_t nvmlShutdown(void) { started = 0; return OK; }
const char *nvmlErrorString(nvmlReturn_t code) { return "Some Other Error"; }
nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) { ENTER(SYSTEM); GIVE(*version, "cuda_version"); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) { ENTER(SYSTEM); *count = card_count; return OK; }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    if (index >= card_count) return INVALID;
    ENTER(slots[index]);
    *device = (nvmlDevice_t)&slots[index];
    return OK;
}

SYSTEM_TEXT(nvmlSystemGetDriverVersion, "driver_version")
SYSTEM_TEXT(nvmlSystemGetNVMLVersion, "nvml_version")
CARD_TEXT(nvmlDeviceGetUUID, "uuid")
CARD_TEXT(nvmlDeviceGetName, "model")
CARD_TEXT(nvmlDeviceGetSerial, "serial")
CARD_TEXT(nvmlDeviceGetVbiosVersion, "vbios")
CARD_NUMBER(nvmlDeviceGetComputeMode, nvmlComputeMode_t, "compute_mode")
CARD_NUMBER(nvmlDeviceGetEnforcedPowerLimit, unsigned, "power_limit_mw")
CARD_NUMBER(nvmlDeviceGetPowerUsage, unsigned, "power_mw")
CARD_NUMBER(nvmlDeviceGetTotalEnergyConsumption, unsigned long long, "energy_mj")
CARD_NUMBER(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, "clock_events")
CARD_NUMBER(nvmlDeviceGetCurrPcieLinkGeneration, unsigned, "pcie_generation")
CARD_NUMBER(nvmlDeviceGetCurrPcieLinkWidth, unsigned, "pcie_width")
CARD_NUMBER(nvmlDeviceGetPcieReplayCounter, unsigned, "pcie_replays")
CARD_PROCESSES(nvmlDeviceGetComputeRunningProcesses_v2, "compute_processes")
CARD_PROCESSES(nvmlDeviceGetGraphicsRunningProcesses_v2, "graphics_processes")
CARD_PROCESSES(nvmlDeviceGetMPSComputeRunningProcesses_v2, "mps_processes")

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    ENTER_CARD;
    NEED("pci");
    unsigned function;
    sscanf(find(slot, "pci"), "%x:%x:%x.%u", &pci->domain, &pci->bus, &pci->device, &function);
    snprintf(pci->busId, sizeof pci->busId, "%08X:%02X:%02X.%u", pci->domain, pci->bus, pci->device, function);
    snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "%.12s", pci->busId + 4);
    pci->pciDeviceId = number(slot, "device_id") << 16 | 0x10de;
    return OK;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) {
    ENTER_CARD;
    NEED("compute_capability");
    sscanf(find(slot, "compute_capability"), "%d.%d", major, minor);
    return OK;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    ENTER_CARD;
    GIVE(*current = *pending, "mig");
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    ENTER_CARD;
    if (number(slot, "mig")) return UNSUPPORTED;
    rates->memory = number(slot, "memory_activity_percent");
    GIVE(rates->gpu, "utilization_percent");
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    ENTER_CARD;
    NEED("memory_bytes");
    memory->total = number(slot, "memory_bytes");
    memory->used = number(slot, "memory_used_bytes") + number(slot, "memory_reserved_bytes");
    memory->free = memory->total - memory->used;
    return OK;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *value) {
    ENTER_CARD;
    if (sensor != 0) return INVALID;
    GIVE(*value, "temperature_c");
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t clock, unsigned *value) {
    ENTER_CARD;
    const char *key = clock <= 1 ? "sm_clock_mhz" : clock == 2 ? "memory_clock_mhz" : "";
    GIVE(*value, key);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind,
                                         nvmlEccCounterType_t counter, unsigned long long *value) {
    ENTER_CARD;
    const char *keys[2][2] = {{"ecc_corrected", "ecc_uncorrected"},
                              {"ecc_lifetime_corrected", "ecc_lifetime_uncorrected"}};
    if (kind > 1 || counter > 1) return INVALID;
    GIVE(*value, keys[counter][kind]);
}

static int field_value(int slot, unsigned id, unsigned scope, unsigned *type, unsigned long long *value) {
    const entry *field = id < MOST_FIELDS ? fields_of[slot][id] : NULL;
    if (!field) return UNSUPPORTED;
    *type = field->numbers[0];
    *value = 0;
    if (scope == ~0u && id >= 138 && id <= 141) { /* only the throughput counters can be summed */
        for (int link = 1; link < field->count; link++) *value += field->numbers[link];
        return OK;
    }
    if (scope >= (unsigned)field->count - 1) return INVALID;
    *value = field->numbers[1 + scope];
    return *value == ~0ull ? UNSUPPORTED : OK;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
    ENTER_CARD;
    struct timeval now;
    gettimeofday(&now, NULL);
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        unsigned type = 1;
        unsigned long long value = 0;
        field->nvmlReturn = field_value(slot, field->fieldId, field->scopeId, &type, &value);
        if (calls) fprintf(calls, "field %u\n", field->fieldId);
        if (errors_planned) {
            char key[32];
            snprintf(key, sizeof key, "field%u", field->fieldId);
            if ((code = planned_error(slot, key))) field->nvmlReturn = code;
        }
        field->timestamp = now.tv_sec * 1000000ll + now.tv_usec;
        field->valueType = type;
        field->value.ullVal = ~0ull; /* so that reading the wrong member shows */
        if (!field->nvmlReturn && type == 1) field->value.uiVal = value;
        if (!field->nvmlReturn && type != 1) field->value.ullVal = value;
    }
    return OK;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *is_active) {
    ENTER_CARD;
    const entry *states = entry_of(slot, "nvlinks");
    if (!states) return UNSUPPORTED;
    if (link >= (unsigned)states->count) return INVALID;
    if (states->numbers[link] == ~0ull) return UNSUPPORTED;
    *is_active = states->numbers[link] == 1;
    return OK;
}

/* Any two cards whose first NVLink is up are peers. */
nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t device, nvmlDevice_t other, nvmlGpuP2PCapsIndex_t kind,
                                    nvmlGpuP2PStatus_t *status) {
    ENTER_CARD;
    *status = number(slot, "nvlinks") == 1 && number(*(int *)other, "nvlinks") == 1 ? 0 : 5;
    return OK;
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected,
                                       unsigned *pending, unsigned *failed) {
    ENTER_CARD;
    if (number(slot, "mig")) return UNSUPPORTED;
    *uncorrected = number(slot, "remapped_rows_uncorrected");
    *pending = number(slot, "remap_pending");
    *failed = number(slot, "remap_failed");
    GIVE(*corrected, "remapped_rows_corrected");
}

nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t device, nvmlEnableState_t *current, nvmlEnableState_t *pending) {
    ENTER_CARD;
    GIVE(*current = *pending, "ecc_enabled");
}

nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device, nvmlTemperatureThresholds_t threshold,
                                               unsigned *value) {
    ENTER_CARD;
    const char *key = threshold == 3 ? "temperature_limit_c" : threshold == 2 ? "memory_temperature_limit_c" : "";
    GIVE(*value, key);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t clock, unsigned *value) {
    ENTER_CARD;
    const char *key = clock <= 1 ? "max_sm_clock_mhz" : clock == 2 ? "memory_clock_mhz" : "";
    GIVE(*value, key);
}

CARD_NUMBER(nvmlDeviceGetMaxPcieLinkGeneration, unsigned, "pcie_max_generation")
CARD_NUMBER(nvmlDeviceGetMaxPcieLinkWidth, unsigned, "pcie_max_width")
CARD_NUMBER(nvmlDeviceGetVirtualizationMode, nvmlGpuVirtualizationMode_t, "virtual")

/* These are for nvitop, against which the agent's cost is measured. */
#define CARD_CONSTANT(function, type, constant) \
    nvmlReturn_t function(nvmlDevice_t device, type *value) { ENTER_CARD; *value = constant; return OK; }
#define CARD_CODEC(function)                                                             \
    nvmlReturn_t function(nvmlDevice_t device, unsigned *percent, unsigned *period_us) { \
        ENTER_CARD;                                                                      \
        *percent = 0, *period_us = 200000;                                               \
        return OK;                                                                       \
    }
CARD_NUMBER(nvmlDeviceGetPowerManagementLimit, unsigned, "power_limit_mw")
CARD_NUMBER(nvmlDeviceGetFanSpeed, unsigned, "fan_percent")
CARD_CONSTANT(nvmlDeviceGetIndex, unsigned, (int *)device - slots)
CARD_CONSTANT(nvmlDeviceIsMigDeviceHandle, unsigned, 0)
CARD_CONSTANT(nvmlDeviceGetMaxMigDeviceCount, unsigned, 0)
CARD_CODEC(nvmlDeviceGetEncoderUtilization)
CARD_CODEC(nvmlDeviceGetDecoderUtilization)
nvmlReturn_t nvmlInit_v2(void) { return nvmlInitWithFlags(0); }

/* The real one sleeps for 20 ms, which costs no CPU time. */
nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t counter, unsigned *kb_s) {
    ENTER_CARD;
    *kb_s = 500;
    return OK;
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples,
                                             unsigned *count, unsigned long long since) {
    ENTER_CARD;
    return NOT_FOUND;
}

#ifndef OLD_DRIVER
CARD_NUMBER(nvmlDeviceGetGpuMaxPcieLinkGeneration, unsigned, "pcie_card_generation")
CARD_NUMBER(nvmlDeviceGetNumaNodeId, unsigned, "numa_node")

nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t device, nvmlMarginTemperature_t *margin) {
    ENTER_CARD;
    if (margin->version != (sizeof *margin | 1 << 24)) return WRONG_VERSION;
    GIVE(margin->marginTemperature, "temperature_margin_c");
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t *status) {
    ENTER_CARD;
    if (status->version != (sizeof *status | 1 << 24)) return WRONG_VERSION;
    GIVE(status->bThresholdExceeded, "sram_threshold_exceeded");
}

#define GIVE_FABRIC(info)                           \
    (info)->status = number(slot, "fabric_status"); \
    (info)->state = number(slot, "fabric_state");   \
    return OK

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *info) {
    ENTER_CARD;
    GIVE_FABRIC(info);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info) {
    ENTER_CARD;
    if (info->version == (sizeof *info | 3 << 24))
        info->healthSummary = number(slot, "fabric_health_summary");
    else if (info->version != (sizeof(nvmlGpuFabricInfo_v2_t) | 2 << 24))
        return WRONG_VERSION;
    info->healthMask = number(slot, "fabric_health_mask");
    GIVE_FABRIC(info);
}

CARD_NUMBER(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, "clock_events")
CARD_PROCESSES(nvmlDeviceGetComputeRunningProcesses_v3, "compute_processes")
CARD_PROCESSES(nvmlDeviceGetGraphicsRunningProcesses_v3, "graphics_processes")
CARD_PROCESSES(nvmlDeviceGetMPSComputeRunningProcesses_v3, "mps_processes")

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    ENTER_CARD;
    if (memory->version != (sizeof *memory | 2 << 24)) return WRONG_VERSION;
    NEED("memory_bytes");
    memory->total = number(slot, "memory_bytes");
    memory->reserved = number(slot, "memory_reserved_bytes");
    memory->used = number(slot, "memory_used_bytes");
    memory->free = memory->total - memory->reserved - memory->used;
    return OK;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *reading) {
    ENTER_CARD;
    if (reading->version != (sizeof *reading | 1 << 24)) return WRONG_VERSION;
    if (reading->sensorType != 0) return INVALID;
    GIVE(reading->temperature, "temperature_c");
}
#endif
