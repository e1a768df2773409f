# Argo CD's health script. Without it an application is Healthy while its model is not.
#   kubectl -n argocd patch configmap argocd-cm --patch-file manifests/argocd/argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
  labels:
    app.kubernetes.io/part-of: argocd
data:
  resource.customizations.health.modelrecipe.dev_ModelRecipe: &health |
    local status = obj.status
    if status == nil or status.conditions == nil
        or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    local holds, message = {}, ""
    for _, condition in ipairs(status.conditions) do
      holds[condition.type] = condition.status == "True"
      if condition.type == "Ready" then
        message = condition.reason .. ": " .. condition.message
      end
    end
    local health = "Healthy" -- also at zero replicas, where an autoscaler may put it
    if holds.Stalled then
      health = "Degraded"
    elseif holds.Reconciling then
      health = "Progressing"
    elseif obj.spec.suspend then
      health = "Suspended"
    end
    return {status = health, message = message}
  resource.customizations.health.modelrecipe.dev_RecipeBenchmark: *health
