apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: fastiov
handler: fastiov
# A guest is as large as its pod's limits and this. docs/kubernetes.md has the measurements.
overhead:
  podFixed:
    memory: 32Mi
    cpu: 10m
scheduling:
  nodeSelector:
    fastiov.io/runtime: "true"
---
# docs/dedicated.md says how such a pod asks for its cores, and for a node that has some.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: fastiov-dedicated
handler: fastiov-dedicated
overhead:
  podFixed:
    memory: 32Mi
    cpu: 10m
scheduling:
  nodeSelector:
    fastiov.io/runtime: "true"
