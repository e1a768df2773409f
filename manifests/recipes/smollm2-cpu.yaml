# SmolLM2-135M-Instruct on SGLang with no GPU, to try the operator out
apiVersion: modelrecipe.dev/v1alpha1
kind: ModelRecipe
metadata:
  name: smollm2
spec:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  engine: sglang
  engineVersion: 0.5.16
  targets:
    - gpus: [cpu]
  args:
    dtype: float32  # most CPUs are several times slower in bfloat16
    attention-backend: torch_native
    sampling-backend: pytorch
    max-total-tokens: 8192
    disable-overlap-schedule: true
