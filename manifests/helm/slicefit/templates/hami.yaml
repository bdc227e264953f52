{{- if and .Values.hami.enabled (eq .Values.mode "schedule") }}
{{- $name := print .Release.Name "-hami" -}}
# Lets slicefit take HAMi's node lock. Leave this out if no node runs HAMi.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ quote $name }}}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
---
{{ include "slicefit.binding" (list . "ClusterRole" $name $name) }}
{{- end }}
