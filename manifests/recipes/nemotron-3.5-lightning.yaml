# Nemotron 3.5 Lightning NVFP4 with a DSpark draft model on vLLM, for one DGX Spark
# Settings from a recipe shared on NVIDIA's DGX Spark forum.
apiVersion: modelrecipe.dev/v1alpha1
kind: ModelRecipe
metadata:
  name: nemotron-3.5-lightning
spec:
  model: nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4
  engineVersion: 0.27.1
  speculation:
    method: dspark
    tokens: 4
    model: nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4-DSpark
  serving:
    contextLength: 1048576
    memoryFraction: 0.91  # as published: run nothing else on the machine
    kvCacheDtype: fp8
    prefixCaching: true
    reasoningParser: nemotron_v3
    toolCallParser: qwen3_coder
    trustRemoteCode: true
  args: {moe-backend: marlin, mamba-backend: flashinfer, mamba-cache-mode: align}
  env: {PYTORCH_CUDA_ALLOC_CONF: "expandable_segments:True"}
  targets:
    - gpus: [GB10]
