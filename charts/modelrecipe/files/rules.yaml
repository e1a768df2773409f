# What the operator may do. The end-to-end tests run it with exactly these rights.
lease:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [modelrecipe], verbs: [get, update]}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
recipes:
  # It writes only the scratch recipes of benchmarks.
  - {apiGroups: [modelrecipe.dev], resources: [modelrecipes], verbs: &own [get, list, watch, create, patch, delete]}
  - {apiGroups: [modelrecipe.dev], resources: [recipebenchmarks], verbs: [get, list, watch]}
  - {apiGroups: [modelrecipe.dev], resources: [modelrecipes/status, recipebenchmarks/status], verbs: [patch]}
  - {apiGroups: [""], resources: [secrets, pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list, create]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  # The operator deletes no claim, but setting an owner (cache.retain: false) takes that right.
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, serviceaccounts, services]
    verbs: *own
  - {apiGroups: [apps], resources: [controllerrevisions, deployments], verbs: *own}
  - {apiGroups: [batch], resources: [jobs], verbs: *own}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: *own}
  # For routers. Without `bind` and `escalate`, it can grant only what it holds itself.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: *own}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *own}
