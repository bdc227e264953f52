# Rendered from manifests/helm/slicefit by scripts/render-manifests. Set the images before use:
# slicefit's is built from the Containerfile, and the scheduler's tag is your cluster's version.
---
apiVersion: v1
kind: Namespace
metadata:
  name: slicefit
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: slicefit, namespace: "slicefit"}
---
# Everything that slicefit itself does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "slicefit"}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  # To evict only what disruption budgets allow.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # To learn the sizes of gangs.
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [batch, apps, jobset.x-k8s.io, kubeflow.org, ray.io]
    resources: [jobs, statefulsets, jobsets, pytorchjobs, mpijobs, rayclusters]
    verbs: [list, watch]
  # To make room for a pod only where its volumes are.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch]
  # To count the GPUs of DRA claims.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, resourceclaims, devicetaintrules]
    verbs: [list, watch]
  # patch makes the scheduler retry a pod, settles an unanswered bind, and sets HAMi's label.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  # To nominate nodes for the pods of a burst.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction, events]
    verbs: [create]
  # To settle an allocation that has not shown up, and clear one that a failed bind has left.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    resourceNames: [slicefit-wake]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slicefit"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "slicefit"}
subjects:
  - {kind: ServiceAccount, name: slicefit, namespace: "slicefit"}
---
# For the kube-scheduler in the same pod: a role that Kubernetes ships for a scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slicefit-kube-scheduler"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: slicefit, namespace: "slicefit"}
---
# For the kube-scheduler in the same pod: a role that Kubernetes ships for a scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slicefit-volume-scheduler"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: slicefit, namespace: "slicefit"}
---
# The Leases of slicefit and of its scheduler; and what outlasts a restart, in one ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: slicefit, namespace: "slicefit"}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [slicefit-state]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "slicefit", namespace: "slicefit"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "slicefit"}
subjects:
  - {kind: ServiceAccount, name: slicefit, namespace: "slicefit"}
