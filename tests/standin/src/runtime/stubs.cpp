// Functions that torch_npu needs in order to load, and that the stand-in does not model.
#include "runtime/status.h"

#define IGNORED(name) \
  extern "C" int32_t name() { return standin::kSuccess; }

#define UNSUPPORTED(name) \
  extern "C" int32_t name() { return standin::Fail(standin::kNotSupported, #name, "not modelled"); }

// These return a pointer or a number, so they cannot report a status.
#define RETURNS_ZERO(name) \
  extern "C" uintptr_t name() { return 0; }

IGNORED(MsprofRegisterCallback)
IGNORED(aclAppLog)
IGNORED(aclFinalize)
IGNORED(aclmdlRICaptureThreadExchangeMode)
IGNORED(aclrtCtxSetSysParamOpt)
IGNORED(aclrtDeviceEnablePeerAccess)
IGNORED(aclrtResetDevice)
IGNORED(aclrtResetEvent)
IGNORED(aclrtSetDeviceSatMode)
IGNORED(aclrtSetOpExecuteTimeOut)
IGNORED(aclrtSetStreamAttribute)
IGNORED(aclrtSetStreamOverflowSwitch)
IGNORED(aclrtSetSysParamOpt)

RETURNS_ZERO(MsprofGetHashId)
RETURNS_ZERO(MsprofSysCycleTime)
RETURNS_ZERO(aclCreateDataBuffer)
RETURNS_ZERO(aclGetTensorDescFormat)
RETURNS_ZERO(aclGetTensorDescNumDims)
RETURNS_ZERO(aclGetTensorDescType)
RETURNS_ZERO(aclopCreateAttr)

UNSUPPORTED(MsprofReportAdditionalInfo)
UNSUPPORTED(MsprofReportApi)
UNSUPPORTED(MsprofReportCompactInfo)
UNSUPPORTED(aclDestroyDataBuffer)
UNSUPPORTED(aclDestroyTensorDesc)
UNSUPPORTED(aclGetTensorDescDimV2)
UNSUPPORTED(aclSetTensorDescName)
UNSUPPORTED(aclSetTensorFormat)
UNSUPPORTED(aclSetTensorPlaceMent)
UNSUPPORTED(aclSetTensorShape)
UNSUPPORTED(aclmdlFinalizeDump)
UNSUPPORTED(aclmdlInitDump)
UNSUPPORTED(aclmdlSetDump)
UNSUPPORTED(aclopCompileAndExecute)
UNSUPPORTED(aclopDestroyAttr)
UNSUPPORTED(aclopSetAttrBool)
UNSUPPORTED(aclopSetAttrDataType)
UNSUPPORTED(aclopSetAttrFloat)
UNSUPPORTED(aclopSetAttrInt)
UNSUPPORTED(aclopSetAttrListBool)
UNSUPPORTED(aclopSetAttrListFloat)
UNSUPPORTED(aclopSetAttrListInt)
UNSUPPORTED(aclopSetAttrListListInt)
UNSUPPORTED(aclopSetAttrString)
UNSUPPORTED(aclrtBinaryGetFunction)
UNSUPPORTED(aclrtBinaryLoadFromData)
UNSUPPORTED(aclrtDeviceGetBareTgid)
UNSUPPORTED(aclrtEventElapsedTime)
UNSUPPORTED(aclrtFreePhysical)
UNSUPPORTED(aclrtGetFunctionAddr)
UNSUPPORTED(aclrtMallocPhysical)
UNSUPPORTED(aclrtMapMem)
UNSUPPORTED(aclrtMemExportToShareableHandle)
UNSUPPORTED(aclrtMemImportFromShareableHandle)
UNSUPPORTED(aclrtMemSetPidToShareableHandle)
UNSUPPORTED(aclrtProcessReport)
UNSUPPORTED(aclrtReleaseMemAddress)
UNSUPPORTED(aclrtReserveMemAddress)
UNSUPPORTED(aclrtUnmapMem)
UNSUPPORTED(rtDevBinaryRegister)
UNSUPPORTED(rtFunctionRegister)
UNSUPPORTED(rtGetC2cCtrlAddr)
UNSUPPORTED(rtKernelLaunch)

// libhccl.so reaches this through its dependency on the runtime.
IGNORED(HcclSetConfig)
