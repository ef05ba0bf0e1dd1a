/* The layouts of the few NVML types that fake_nvml.c uses. */

typedef int nvmlReturn_t;
typedef struct nvmlDevice_st *nvmlDevice_t;
typedef unsigned nvmlClockType_t, nvmlComputeMode_t, nvmlEccCounterType_t, nvmlMemoryErrorType_t,
    nvmlEnableState_t, nvmlGpuVirtualizationMode_t, nvmlPcieUtilCounter_t, nvmlTemperatureSensors_t,
    nvmlTemperatureThresholds_t, nvmlGpuP2PCapsIndex_t, nvmlGpuP2PStatus_t;
typedef struct nvmlProcessUtilizationSample_st nvmlProcessUtilizationSample_t;

typedef struct {
    char busIdLegacy[16];
    unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
    char busId[32];
} nvmlPciInfo_t;

typedef struct { unsigned gpu, memory; } nvmlUtilization_t;
typedef struct { unsigned long long total, free, used; } nvmlMemory_t;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } nvmlMemory_v2_t;
typedef struct { unsigned version, sensorType; int temperature; } nvmlTemperature_t;
typedef struct { unsigned version; int marginTemperature; } nvmlMarginTemperature_t;
typedef struct { unsigned version; unsigned long long counts[11]; unsigned bThresholdExceeded; } nvmlEccSramErrorStatus_t;

#define FABRIC unsigned char clusterUuid[16]; nvmlReturn_t status; unsigned cliqueId; unsigned char state
typedef struct { FABRIC; } nvmlGpuFabricInfo_t;
typedef struct { unsigned version; FABRIC; unsigned healthMask; } nvmlGpuFabricInfo_v2_t;
typedef struct { unsigned version; FABRIC; unsigned healthMask; unsigned char healthSummary; } nvmlGpuFabricInfoV_t;

typedef struct {
    unsigned pid;
    unsigned long long usedGpuMemory;
    unsigned gpuInstanceId, computeInstanceId;
} nvmlProcessInfo_t, nvmlProcessInfo_v2_t;

typedef struct {
    unsigned fieldId, scopeId;
    long long timestamp, latencyUsec;
    unsigned valueType;
    nvmlReturn_t nvmlReturn;
    union { double dVal; unsigned uiVal; unsigned long long ullVal; } value;
} nvmlFieldValue_t;
