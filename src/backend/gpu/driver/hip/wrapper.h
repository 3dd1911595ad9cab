/* What scripts/hip-bindings.sh gives to bindgen. */
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

#if HIP_VERSION_MAJOR < 6
/* The parts that we read of ROCm 6's struct. Later versions keep it under the function's name. */
typedef struct __attribute__((aligned(8))) hipDeviceProp_tR0600 {
    char name[256];
    char between[904];
    char gcnArchName[256];
    char after[56];
} hipDeviceProp_tR0600;

hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_tR0600 *properties, int device);
#endif
