# Macaron-V1-Tall with its four LoRA adapters on vLLM, for one DGX Spark, B200 or H200
# Settings from NVIDIA's DGX Spark forum, and from Mind Lab's own launcher.
apiVersion: modelrecipe.dev/v1alpha1
kind: ModelRecipe
metadata:
  name: macaron
spec:
  model: mindlab-research/Macaron-V1-Tall
  engineVersion: 0.27.1
  adapters:
    - {name: L0, path: loras/L0}  # chat and routing
    - {name: L1, path: loras/L1}  # agents and tools
    - {name: L2, path: loras/L2}  # coding
    - {name: L3, path: loras/L3}  # user interfaces
  # The forum's depth is 3. It gained 2% on the bare base, and nobody has tried it with adapters.
  speculation: {method: mtp, tokens: 0}
  serving:
    contextLength: 229376
    maxSequences: 128
    maxBatchTokens: 16384
    kvCacheDtype: fp8
    prefixCaching: true
    reasoningParser: qwen3
    toolCallParser: qwen3_coder
  args: {max-cpu-loras: 4}
  targets:
    # The adapters take turns in one GPU slot of 9.4 GiB. Four slots, beside the 28 GiB of copies
    # that vLLM keeps in the same memory, would freeze the machine.
    - gpus: [GB10]
      serving: {memoryFraction: 0.7}
      args: {max-loras: 1}
    - gpus: [B200, H200]
      serving: {memoryFraction: 0.915}
