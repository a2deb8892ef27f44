apiVersion: v1
kind: Pod
metadata: {name: loose}
spec:
  runtimeClassName: fastiov
  nodeSelector: {kubernetes.io/hostname: node2}
  terminationGracePeriodSeconds: 1
  containers:
    - {name: main, image: "busybox:1.37", command: [sleep, inf]}
    - {name: sidecar, image: "busybox:1.37", command: [sleep, inf], resources: {limits: {memory: 32Mi}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: classless
  annotations: {k8s.v1.cni.cncf.io/networks: fast}
spec:
  nodeSelector: {kubernetes.io/hostname: node2}
  terminationGracePeriodSeconds: 1
  containers:
    - {name: main, image: "busybox:1.37", command: [sleep, inf], resources: {limits: {fastiov.io/vf: 1}}}
