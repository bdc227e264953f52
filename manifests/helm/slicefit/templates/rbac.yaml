{{- $name := .Release.Name }}
{{- $writes := eq .Values.mode "schedule" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "slicefit.metadata" . }}
---
# Everything that slicefit itself does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ quote $name }}}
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
  {{- if $writes }}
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
  {{- end }}
  {{- if include "slicefit.webhook" . }}
  # To enter each replica's certificate, and the active one's address.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ quote $name }}]
    verbs: [get, update]
  {{- end }}
---
{{ include "slicefit.binding" (list . "ClusterRole" $name $name) }}
{{- if ne .Values.mode "shadow" }}
---
# The Leases of slicefit and of its scheduler; and what outlasts a restart, in one ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ include "slicefit.metadata" . }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  {{- if $writes }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [slicefit-state]
    verbs: [get, create, patch]
  {{- end }}
---
{{ include "slicefit.binding" (list . "Role" "slicefit" "slicefit") }}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
# For the kube-scheduler in the same pod: a role that Kubernetes ships for a scheduler.
{{ include "slicefit.binding" (list $ "ClusterRole" (print $name "-" .) (print "system:" .)) }}
{{- end }}
{{- end }}
