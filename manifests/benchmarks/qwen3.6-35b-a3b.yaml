# NVIDIA Dynamo's benchmark of recipes/qwen3.6-35b-a3b.yaml. The figures are NVIDIA's published
# ones, which also assume this acceptance. docs/tuning.md says where the trace comes from.
apiVersion: modelrecipe.dev/v1alpha1
kind: RecipeBenchmark
metadata:
  name: qwen36-agentic
spec:
  recipe: qwen36
  workload:
    trace:
      file: pvc://traces/64k_400_90kv_agent_new_noschedule_short_15perc.jsonl
      expectedFailures: 131
    concurrency: [32]
    repeats: 1
  simulatedAcceptance: 3.3153
  onRecipeChange: Measure
  tolerancePercent: 10
  expect:
    - {gpu: B200, tokensPerGPU: 2988.50, tokensPerUser: 115.81, interTokenMs: 8.93, firstTokenMs: 286.90}
    - {gpu: GB200, tokensPerGPU: 3035.98, tokensPerUser: 114.03, interTokenMs: 8.97, firstTokenMs: 156.07}
    - {gpu: H200, tokensPerGPU: 1332.03, tokensPerUser: 61.90, interTokenMs: 17.32, firstTokenMs: 360.31}
