/* A stand-in for libnvidia-ml.so.1, driven by the file that FAKE_NVML_STATE names.
 *
 * Each line is "OWNER KEY VALUE". OWNER is a card's slot, or -1 for the system. A value that is absent is
 * "not supported". The key "!FUNCTION" or "!*" gives an error code, HANG or CRASH.
 * With -DOLD_DRIVER the newer functions are left out. With -DREAL_HEADER the compiler checks the signatures
 * against NVIDIA's nvml.h. Not thread-safe.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef REAL_HEADER
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#else
#include "types.h"
#endif

enum { OK, UNINITIALIZED, INVALID, UNSUPPORTED, TOO_SMALL = 7, WRONG_VERSION = 25, HANG = -1, CRASH = -2 };
enum { SYSTEM = -1, MOST_CARDS = 64, MOST_ENTRIES = 4096 };

static struct { int owner; char key[64], value[256]; } entries[MOST_ENTRIES];
static int entry_count, started;
static int slots[MOST_CARDS]; /* by NVML index; as in the real library, fixed at the start */
static unsigned card_count;

/* The file is replaced, never edited, so the open one has no links left once it is stale. */
static void refresh(void) {
    static FILE *file;
    struct stat status;
    if (file && fstat(fileno(file), &status) == 0 && status.st_nlink > 0) return;
    if (file) fclose(file);
    const char *path = getenv("FAKE_NVML_STATE");
    file = path ? fopen(path, "r") : NULL;
    entry_count = 0;
    while (file && entry_count < MOST_ENTRIES &&
           fscanf(file, "%d %63s %255[^\n]", &entries[entry_count].owner, entries[entry_count].key,
                  entries[entry_count].value) == 3)
        entry_count++;
}

static const char *find(int owner, const char *key) {
    for (int i = 0; i < entry_count; i++)
        if (entries[i].owner == owner && strcmp(entries[i].key, key) == 0) return entries[i].value;
    return NULL;
}

static unsigned long long number(int owner, const char *key) {
    const char *text = find(owner, key);
    return text ? strtoull(text, NULL, 10) : 0;
}

static int planned_error(int owner, const char *function) {
    char key[64];
    snprintf(key, sizeof key, "!%s", function);
    char *suffix = strstr(key, "_v");
    if (suffix) *suffix = 0;
    const char *code = find(owner, key);
    if (!code) code = find(SYSTEM, key);
    if (!code) code = find(owner, "!*");
    if (!code) code = find(SYSTEM, "!*");
    return code ? atoi(code) : OK;
}

static void note_hang(void) {
    char path[4096];
    snprintf(path, sizeof path, "%s.hangs", getenv("FAKE_NVML_STATE"));
    FILE *file = fopen(path, "a");
    if (!file) return;
    fprintf(file, "%d\n", getpid());
    fclose(file);
}

static int enter(int owner, const char *function) {
    for (int waits = 0;; waits++) {
        refresh();
        int code = planned_error(owner, function);
        if (code == CRASH) raise(SIGKILL);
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
    rates->memory = 0;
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
    const char *key = clock == 1 ? "sm_clock_mhz" : clock == 2 ? "memory_clock_mhz" : "";
    GIVE(*value, key);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind,
                                         nvmlEccCounterType_t counter, unsigned long long *value) {
    ENTER_CARD;
    const char *key = counter != 0 ? "" : kind == 0 ? "ecc_corrected" : "ecc_uncorrected";
    GIVE(*value, key);
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
    ENTER_CARD;
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        const char *key = field->fieldId == 82 ? "memory_temperature_c" : "";
        field->nvmlReturn = find(slot, key) ? OK : UNSUPPORTED;
        field->valueType = 1;
        field->value.ullVal = ~0ull; /* so that reading the wrong member shows */
        if (find(slot, key)) field->value.uiVal = number(slot, key);
    }
    return OK;
}

#ifndef OLD_DRIVER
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
