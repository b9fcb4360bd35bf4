// The stand-in libcuda: graphs, and two calls that are newer than CUDA 13.0.
#include <algorithm>

#include "driver.h"

struct CUgraphExec_st {
  std::vector<CUgraphNode> handles;
  std::vector<CUgraphNode_st> nodes;
  std::vector<bool> enabled;
  size_t find(CUgraphNode node) { return std::find(handles.begin(), handles.end(), node) - handles.begin(); }
};

thread_local u64 running_node;
std::atomic<u64> nodes_queued, nodes_ended;

static CUgraphNode add_node(CUgraph graph, CUgraphNodeType type) {
  auto node = new CUgraphNode_st{type};
  if (!graph->nodes.empty()) node->after = {graph->nodes.back()};
  graph->nodes.push_back(node);
  if (hooks.node) hooks.node(node, nullptr);
  return node;
}

CUgraphNode add_kernel(CUgraph graph, CUfunction function, unsigned grid, unsigned block, const u64* arguments) {
  auto node = add_node(graph, CU_GRAPH_NODE_TYPE_KERNEL);
  for (int index = 0; index < 3; index++) node->pointers[index] = &(node->arguments[index] = arguments[index]);
  node->kernel = {function, grid, 1, 1, block, 1, 1, 0, node->pointers};
  return node;
}

QUIET(cuGraphCreate, (CUgraph * graph, unsigned), *graph = new CUgraph_st)
QUIET(cuGraphNodeGetType, (CUgraphNode node, CUgraphNodeType* type), *type = node->type)
QUIET(cuGraphKernelNodeGetParams_v2, (CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters), *parameters = node->kernel)
QUIET(cuGraphKernelNodeSetAttribute, (CUgraphNode node, CUkernelNodeAttrID id, const CUkernelNodeAttrValue* value), node->attributes[id] = *value)
QUIET(cuGraphKernelNodeGetAttribute, (CUgraphNode node, CUkernelNodeAttrID id, CUkernelNodeAttrValue* value), *value = node->attributes[id])
QUIET(cuGraphGetNodes, (CUgraph graph, CUgraphNode* nodes, size_t* count),
      *count = graph->nodes.size(); if (nodes) std::copy_n(graph->nodes.begin(), *count, nodes))
QUIET(cuGraphAddHostNode, (CUgraphNode*, CUgraph graph, const CUgraphNode*, size_t, const CUDA_HOST_NODE_PARAMS* host),
      add_node(graph, CU_GRAPH_NODE_TYPE_HOST)->host = *host)

// A conditional node that runs its body ten times.
extern "C" CUgraph standin_add_loop(CUgraph graph) { return add_node(graph, CU_GRAPH_NODE_TYPE_CONDITIONAL)->body = new CUgraph_st; }

extern "C" CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData*, size_t* count) {
  *count = 0;
  for (CUgraphNode node : graph->nodes)
    for (CUgraphNode earlier : node->after) {
      if (from) from[*count] = earlier, to[*count] = node;
      ++*count;
    }
  return CUDA_SUCCESS;
}

API(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), stream, mode) { return begin_capture(stream, new CUgraph_st), 0; }

struct cuStreamBeginRecaptureToGraph_params { CUstream stream; CUgraph graph; };
API_AS(cuStreamBeginRecaptureToGraph, CUPTI_DRIVER_TRACE_CBID_SIZE + 20, (CUstream stream, CUgraph graph), stream, graph) {
  return begin_capture(stream, graph), 0;
}

API(cuGraphInstantiateWithFlags, (CUgraphExec * made, CUgraph graph, unsigned long long flags), made, graph, flags) {
  *made = new CUgraphExec_st{graph->nodes, {}, std::vector(graph->nodes.size(), true)};
  for (CUgraphNode node : graph->nodes) (*made)->nodes.push_back(*node);
  for (size_t index = 0; hooks.node && index < graph->nodes.size(); index++) hooks.node(&(*made)->nodes[index], graph->nodes[index]);
  return 0;
}

API(cuGraphExecDestroy, (CUgraphExec graph), graph) { return 0; }
API(cuGraphNodeSetEnabled, (CUgraphExec graph, CUgraphNode node, unsigned on), graph, node, on) { return graph->enabled[graph->find(node)] = on, 0; }
API(cuGraphExecUpdate_v2, (CUgraphExec graph, CUgraph from, CUgraphExecUpdateResultInfo* info), graph, from, info) {
  for (size_t index = 0; index < graph->nodes.size(); index++) graph->nodes[index] = *from->nodes[index];
  return 0;
}

static int set_parameters(CUgraphExec graph, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  for (int index = 0; index < 3; index++) memcpy(&graph->nodes[graph->find(node)].arguments[index], kernel->kernelParams[index], 8);
  return 0;
}

API(cuGraphExecKernelNodeSetParams_v2, (CUgraphExec graph, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* kernel), graph, node, kernel) {
  return set_parameters(graph, node, kernel);
}

// A call whose name CUPTI does not know.
extern "C" int standin_unknown_call(CUdeviceptr cell) {
  return intercepted(CUPTI_DRIVER_TRACE_CBID_SIZE + 21, "unknown", &cell, [&] { return wait_for_device(), *(u64*)cell += 1000, 0; });
}

static void run(CUgraphNode_st node, CUstream stream, unsigned call) {
  if (node.type == CU_GRAPH_NODE_TYPE_HOST) return node.host.fn(node.host.userData);
  const unsigned cluster = node.attributes[CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION].clusterDim.x;
  if (!node.body) return run_kernel(node.kernel.func, node.kernel.gridDimX, node.kernel.blockDimX, node.arguments, cluster, stream, call);
  for (int round = 0; round < 10; round++)
    for (CUgraphNode inner : node.body->nodes) run(*inner, stream, call);
}

API(cuGraphLaunch, (CUgraphExec graph, CUstream stream), graph, stream) {
  if (hooks.launching) hooks.launching(nullptr);
  for (size_t index = 0; index < graph->nodes.size(); index++)
    if (graph->enabled[index])
      nodes_queued++, resolve(stream)->add([node = graph->nodes[index], id = u64(&graph->nodes[index]), stream = resolve(stream), call = correlation] {
        running_node = id, run(node, stream, call), running_node = 0, nodes_ended++;
      });
  return 0;
}
