# Rendered from manifests/helm/slicefit by scripts/render-manifests. Set the images before use:
# slicefit's is built from the Containerfile, and the scheduler's tag is your cluster's version.
---
# A record names its pod's UID, which nobody knows before the pod is created. So if no update may
# touch it, only a Binding can write one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: slicefit-device-record}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
  validations:
    - expression: >-
        object.metadata.?annotations[?'slicefit.io/devices'].orValue('') ==
        oldObject.metadata.?annotations[?'slicefit.io/devices'].orValue('')
      message: slicefit.io/devices is written when the pod is bound, and cannot be changed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: slicefit-agent-own-node}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: is-the-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:slicefit-agent:slicefit-agent'
  variables:
    - {name: own, expression: "['slicefit.io/inventory', 'slicefit.io/report']"}
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
  validations:
    - expression: >-
        object.metadata.name in
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      message: slicefit-agent may change only the node that it runs on
    - expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.before.all(key, key in variables.own || key in variables.after) &&
        variables.after.all(key, key in variables.own ||
          (key in variables.before && variables.before[key] == variables.after[key]))
      message: slicefit-agent may change only its own annotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: slicefit-device-record}
spec: {policyName: slicefit-device-record, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: slicefit-agent-own-node}
spec: {policyName: slicefit-agent-own-node, validationActions: [Deny]}
