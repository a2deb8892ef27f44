apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: written-for-sriov-cni
  annotations: {k8s.v1.cni.cncf.io/resourceName: intel.com/front}
spec:
  config: '{"cniVersion": "0.3.1", "type": "sriov", "spoofchk": "on", "ipam": {"type": "static", "addresses": [{"address": "198.18.9.1/16"}]}}'
---
# Nothing tells the plugin which VF kubelet has chosen, as when it is the cluster's only one.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata: {name: alone}
spec:
  config: '{"cniVersion": "1.0.0", "type": "fastiov", "ipam": {"type": "host-local", "subnet": "198.18.10.0/24"}}'
