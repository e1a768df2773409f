# The chart turns this into Grafana's JSON.
title: modelrecipe
uid: modelrecipe
schemaVersion: 39
time: {from: now-6h, to: now}
templating:
  list:
    - {name: source, label: Prometheus, type: datasource, query: prometheus}
panels:
  - title: Recipes by phase
    type: timeseries
    datasource: {type: prometheus, uid: $source}
    gridPos: {x: 0, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - legendFormat: "{{phase}}"
        expr: >-
          sum by (phase) (modelrecipe_phase)
  - title: Generated tokens a second
    type: timeseries
    datasource: {type: prometheus, uid: $source}
    gridPos: {x: 8, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - legendFormat: "{{namespace}}/{{recipe}}"
        expr: >-
          sum by (namespace, recipe) (rate(vllm:generation_tokens_total[5m]))
          or sum by (namespace, recipe) (rate(sglang:generation_tokens_total[5m]))
  - title: Time to first token, p90
    type: timeseries
    datasource: {type: prometheus, uid: $source}
    gridPos: {x: 16, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - legendFormat: "{{namespace}}/{{recipe}}"
        expr: >-
          histogram_quantile(0.9, sum by (namespace, recipe, le) (rate(vllm:time_to_first_token_seconds_bucket[5m])))
          or histogram_quantile(0.9, sum by (namespace, recipe, le) (rate(sglang:time_to_first_token_seconds_bucket[5m])))
  - title: Running requests
    type: timeseries
    datasource: {type: prometheus, uid: $source}
    gridPos: {x: 0, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - legendFormat: "{{namespace}}/{{recipe}}"
        expr: >-
          sum by (namespace, recipe) (vllm:num_requests_running)
          or sum by (namespace, recipe) (sglang:num_running_reqs)
  - title: Queued requests
    type: timeseries
    datasource: {type: prometheus, uid: $source}
    gridPos: {x: 8, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - legendFormat: "{{namespace}}/{{recipe}}"
        expr: >-
          sum by (namespace, recipe) (vllm:num_requests_waiting)
          or sum by (namespace, recipe) (sglang:num_queue_reqs)
  - title: KV cache in use
    type: timeseries
    datasource: {type: prometheus, uid: $source}
    gridPos: {x: 16, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: percentunit}}
    targets:
      - legendFormat: "{{namespace}}/{{recipe}}"
        expr: >-
          max by (namespace, recipe) (vllm:kv_cache_usage_perc)
          or max by (namespace, recipe) (sglang:token_usage)
  - title: Acceptance length
    type: timeseries
    datasource: {type: prometheus, uid: $source}
    gridPos: {x: 0, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - legendFormat: "{{namespace}}/{{recipe}}"
        expr: >-
          1 + sum by (namespace, recipe) (rate(vllm:spec_decode_num_accepted_tokens_total[5m]))
          / sum by (namespace, recipe) (rate(vllm:spec_decode_num_drafts_total[5m]))
          or avg by (namespace, recipe) (sglang:spec_accept_length > 0)
  - title: Reconcile time, p99
    type: timeseries
    datasource: {type: prometheus, uid: $source}
    gridPos: {x: 8, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - legendFormat: "p99"
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(modelrecipe_reconcile_seconds_bucket[5m])))
  - title: API writes a second
    type: timeseries
    datasource: {type: prometheus, uid: $source}
    gridPos: {x: 16, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - legendFormat: "{{kind}}"
        expr: >-
          sum by (kind) (rate(modelrecipe_api_writes_total[5m]))
