groups:
  - name: modelrecipe
    rules:
      - alert: ModelRecipeOperatorDown
        expr: absent(modelrecipe_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No operator leads. Models keep serving, but nothing is updated or rolled back.
      - alert: ModelRecipeOperatorErrors
        expr: sum(rate(modelrecipe_reconcile_errors_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Reconcile passes keep failing. Read the operator's log.
      - alert: ModelRecipeFailed
        expr: max by (namespace, recipe, phase) (modelrecipe_phase{phase=~"Failed|RolledBack"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.recipe }} is {{ $labels.phase }}. See `modelrecipe status`."
      - alert: ModelRecipeNotReady
        expr: max by (namespace, recipe) (modelrecipe_phase{phase!~"Ready|Suspended|Failed|RolledBack"}) == 1
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.recipe }} has not served its spec for three hours."
      - alert: ModelRecipeQueueing
        expr: sum by (namespace, recipe) ({__name__=~"vllm:num_requests_waiting|sglang:num_queue_reqs", recipe!=""}) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Requests to {{ $labels.namespace }}/{{ $labels.recipe }} keep waiting. Add replicas."
      - alert: ModelRecipeDraftsRejected
        expr: |
          sum by (namespace, recipe) (rate(vllm:spec_decode_num_accepted_tokens_total[10m]))
            / sum by (namespace, recipe) (rate(vllm:spec_decode_num_drafts_total[10m])) < 0.1
          or max by (namespace, recipe) (sglang:spec_accept_length > 0) < 1.1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Speculation in {{ $labels.namespace }}/{{ $labels.recipe }} costs time and gains nothing."
