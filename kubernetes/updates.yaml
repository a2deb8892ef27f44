# Lets nodes update themselves one at a time. The node that holds the lease is drained, and reboots.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: fastiov-update
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fastiov-update
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fastiov-update]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fastiov-update
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fastiov-update}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "fastiov:update"}
---
# NodeRestriction keeps a node from every Lease but its own, so it acts as that user. No secret is shared.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fastiov-update
rules:
  - apiGroups: [""]
    resources: [users]
    resourceNames: ["fastiov:update"]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fastiov-update
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fastiov-update}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
