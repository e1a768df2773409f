# Qwen3.6-35B-A3B FP8 with MTP on vLLM, for one RTX PRO 6000
# Settings from the model card, and a published sweep of depths on the Max-Q card.
apiVersion: modelrecipe.dev/v1alpha1
kind: ModelRecipe
metadata:
  name: qwen36-rtx
spec:
  model: Qwen/Qwen3.6-35B-A3B-FP8
  engineVersion: 0.23.0
  # The sweep's best depth: 5 at 4K of context, 2 at 8K and 16K, and 0 from 32K.
  speculation: {method: mtp, tokens: 2}
  serving:
    contextLength: 262144
    reasoningParser: qwen3
    toolCallParser: qwen3_coder
    textOnly: true
  targets:
    - gpus: [RTX-PRO-6000]
