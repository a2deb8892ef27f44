# A VF as a pod's second interface. This needs Multus, and whereabouts for addresses that are unique across nodes.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: fast
  annotations:
    k8s.v1.cni.cncf.io/resourceName: fastiov.io/vf
spec:
  config: |
    {
      "cniVersion": "1.0.0",
      "type": "fastiov",
      "ipam": {"type": "whereabouts", "range": "192.0.2.0/24"}
    }
