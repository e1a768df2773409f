# Qwen3.6-35B-A3B with MTP on SGLang, for B200, GB200 or H200
# Settings from NVIDIA Dynamo's recipes (ai-dynamo/dynamo).
apiVersion: modelrecipe.dev/v1alpha1
kind: ModelRecipe
metadata:
  name: qwen36
spec:
  engine: sglang
  engineVersion: 0.5.16
  speculation: {method: mtp, tokens: 3}
  serving: {reasoningParser: qwen3, toolCallParser: qwen3_coder, trustRemoteCode: true}
  targets:
    - gpus: [B200, GB200]
      model: nvidia/Qwen3.6-35B-A3B-NVFP4
      serving: {kvCacheDtype: fp8}
      args:
        attention-backend: trtllm_mha
        moe-runner-backend: flashinfer_cutlass
        mamba-radix-cache-strategy: extra_buffer
    - gpus: [H200]
      model: Qwen/Qwen3.6-35B-A3B-FP8
      args: {attention-backend: flashinfer}
