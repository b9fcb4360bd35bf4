// The stand-in libcupti: PC sampling and SASS metrics. Each launch gives one count at offset 0.
#include <cupti_pcsampling.h>
#include <cupti_sass_metrics.h>

#include <deque>

#include "tool.h"

static bool sampling, counting, is_configured;
static auto& sampled = forever<std::deque<CUfunction>>();
static auto& counted = forever<std::map<CUfunction, u64>>();

void count_instructions(const Ran& work) {
  if (work.function && sampling) sampled.push_back(work.function);
  if (work.function && counting) counted[work.function]++;
}

void end_context() {
  if (is_configured) broken("a context was destroyed while SASS metrics were configured, which crashes at exit");
}

CUPTI(cuptiPCSamplingEnable, CUpti_PCSamplingEnableParams) { return 0; }
CUPTI(cuptiPCSamplingDisable, CUpti_PCSamplingDisableParams) { return 0; }
CUPTI(cuptiPCSamplingSetConfigurationAttribute, CUpti_PCSamplingConfigurationInfoParams) { return 0; }
CUPTI(cuptiPCSamplingGetNumStallReasons, CUpti_PCSamplingGetNumStallReasonsParams) { return *p->numStallReasons = 1, 0; }
CUPTI(cuptiPCSamplingGetStallReasons, CUpti_PCSamplingGetStallReasonsParams) { return strcpy(p->stallReasons[0], "smsp__pcsamp_warps_issue_stalled_wait"), 0; }
CUPTI(cuptiPCSamplingStart, CUpti_PCSamplingStartParams) { return sampling = true, 0; }
CUPTI(cuptiPCSamplingStop, CUpti_PCSamplingStopParams) { return sampling = false; }

CUPTI(cuptiPCSamplingGetData, CUpti_PCSamplingGetDataParams) {
  auto data = (CUpti_PCSamplingData*)p->pcSamplingData;
  if (!(data->totalNumPcs = !sampled.empty())) return 0;
  data->pPcData->functionName = sampled.front()->name.data(), sampled.pop_front();
  return data->pPcData->stallReasonCount = 1, data->pPcData->stallReason[0] = {0, 1}, 0;
}

CUPTI(cuptiSassMetricsGetProperties, CUpti_SassMetrics_GetProperties_Params) { return p->metric.metricId = std::hash<std::string>()(p->pMetricName), 0; }
static auto& metrics = forever<std::vector<CUpti_SassMetrics_Config>>();
CUPTI(cuptiSassMetricsSetConfig, CUpti_SassMetricsSetConfig_Params) {
  return metrics.empty() ? (metrics.assign(p->pConfigs, p->pConfigs + p->numOfMetricConfig), is_configured = true, 0) : CUPTI_ERROR_OUT_OF_MEMORY;
}
CUPTI(cuptiSassMetricsEnable, CUpti_SassMetricsEnable_Params) { return (counting = is_configured) ? 0 : CUPTI_ERROR_INVALID_OPERATION; }
CUPTI(cuptiSassMetricsUnsetConfig, CUpti_SassMetricsUnsetConfig_Params) { return is_configured = false; }
CUPTI(cuptiSassMetricsDisable, CUpti_SassMetricsDisable_Params) { return counting = false; }

CUPTI(cuptiSassMetricsGetDataProperties, CUpti_SassMetricsGetDataProperties_Params) {
  return p->numOfPatchedInstructionRecords = counted.size() * metrics.size(), p->numOfInstances = 1, 0;
}

CUPTI(cuptiSassMetricsFlushData, CUpti_SassMetricsFlushData_Params) {
  auto record = p->pMetricsData;
  for (auto [function, count] : counted)
    for (auto& metric : metrics) record->functionName = function->name.c_str(), record++->pInstanceValues[0] = {metric.metricId, count};
  return counted.clear(), 0;
}
