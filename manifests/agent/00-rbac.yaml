# Rendered from manifests/helm/slicefit by scripts/render-manifests. Set the images before use:
# slicefit's is built from the Containerfile, and the scheduler's tag is your cluster's version.
---
apiVersion: v1
kind: Namespace
metadata:
  name: slicefit-agent
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: slicefit-agent, namespace: "slicefit-agent"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: slicefit-agent}
rules:
  # A policy narrows patch to two annotations of the agent's own node.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: slicefit-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slicefit-agent}
subjects:
  - {kind: ServiceAccount, name: slicefit-agent, namespace: "slicefit-agent"}
