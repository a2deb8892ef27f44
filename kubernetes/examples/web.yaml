# Two web servers on two nodes, each with the cluster's network as eth0 and a VF as net1.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        k8s.v1.cni.cncf.io/networks: fast
    spec:
      runtimeClassName: fastiov
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: web
          image: busybox:1.37
          command: [sh, -c, "trap exit TERM; hostname >/tmp/index.html; httpd -f -v -p 8080 -h /tmp & wait"]
          readinessProbe:
            httpGet: {port: 8080}
            timeoutSeconds: 10
          resources:
            limits:
              memory: 64Mi
              fastiov.io/vf: 1
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {port: 80, targetPort: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
