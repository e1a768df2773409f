# Qwen3.6-35B-A3B on vLLM, for four, two or one Intel Arc Pro B70
# Settings from the b70-optimization-lab reports. The lab ran its own builds, so the stock image
# may ignore some variables. No speculation: with MTP the lab's output checks failed.
apiVersion: modelrecipe.dev/v1alpha1
kind: ModelRecipe
metadata:
  name: qwen36-b70
spec:
  model: nameistoken/Qwen3.6-35B-A3B-Quark-W8A8-INT8
  revision: cced56592e8c8935f8220836b4baa04dfd389118
  engineVersion: 0.27.1
  serving:
    contextLength: 32768
    maxBatchTokens: 8192
    memoryFraction: 0.9
    kvCacheDtype: auto
    prefixCaching: false
    textOnly: true
    trustRemoteCode: true
  args:
    dtype: auto
    quantization: quark
    pipeline-parallel-size: 1
    distributed-executor-backend: mp
    compilation-config: {cudagraph_mode: PIECEWISE}
    generation-config: vllm
  env:
    XPU_GRAPH: 1
    VLLM_XPU_ENABLE_XPU_GRAPH: 1
    VLLM_XPU_FORCE_GRAPH_WITH_COMM: 1
    VLLM_XPU_GRAPH_NOOP_COMM_CAPTURE: 1
    VLLM_XPU_GDN_NATIVE_FALLBACK: prefill
    VLLM_XPU_GDN_PREFILL_RECURRENT_FALLBACK: 1
    VLLM_XPU_DISABLE_PREFILL_CUDAGRAPH_REPLAY: 1
    VLLM_XPU_GREEDY_SAMPLE_TOPK_FALLBACK: 1
    VLLM_XPU_INT8_MOE_MIXED_WORKSPACE: 1
    VLLM_TARGET_DEVICE: xpu
    CCL_ATL_TRANSPORT: ofi
    CCL_TOPO_P2P_ACCESS: 1
  targets:
    - name: tp4
      gpus: [B70]
      serving: {tensorParallel: 4, maxSequences: 48}
      env: {ONEAPI_DEVICE_SELECTOR: "level_zero:0,1,2,3", ZE_AFFINITY_MASK: "0,1,2,3"}
    - name: tp2
      gpus: [B70]
      serving: {tensorParallel: 2, maxSequences: 24}
      env: {ONEAPI_DEVICE_SELECTOR: "level_zero:0,1", ZE_AFFINITY_MASK: "0,1"}
    - name: int4
      gpus: [B70]
      model: abhinand/Qwen3.6-35B-A3B-int4-AutoRound
      serving: {contextLength: 4096, maxSequences: 64, maxBatchTokens: 1024}
      args:
        dtype: float16
        quantization: false
        compilation-config: {cudagraph_mode: PIECEWISE, cudagraph_capture_sizes: [1, 32, 64]}
