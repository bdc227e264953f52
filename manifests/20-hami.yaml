# Rendered from manifests/helm/slicefit by scripts/render-manifests. Set the images before use:
# slicefit's is built from the Containerfile, and the scheduler's tag is your cluster's version.
---
# Lets slicefit take HAMi's node lock. Leave this out if no node runs HAMi.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "slicefit-hami"}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slicefit-hami"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "slicefit-hami"}
subjects:
  - {kind: ServiceAccount, name: slicefit, namespace: "slicefit"}
