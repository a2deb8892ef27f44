apiVersion: v1
kind: ConfigMap
metadata: {name: parts}
data: {word: first-setting}
---
apiVersion: v1
kind: Secret
metadata: {name: parts}
stringData: {word: first-secret}
---
apiVersion: v1
kind: Pod
metadata: {name: parts}
spec:
  runtimeClassName: fastiov
  nodeSelector: {kubernetes.io/hostname: node1}
  terminationGracePeriodSeconds: 300
  volumes:
    - {name: scratch, emptyDir: {}}
    - {name: setting, configMap: {name: parts}}
    - {name: secret, secret: {secretName: parts}}
    - {name: projected, projected: {sources: [{configMap: {name: parts}}, {downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}]}}
  initContainers:
    - name: init
      image: &image busybox:1.37
      command: [sh, -c, "echo from-init >/scratch/order; touch /scratch/alive"]
      resources: &small {limits: {memory: 32Mi}}
      volumeMounts: &scratch [{name: scratch, mountPath: /scratch}]
    - name: sidecar
      image: *image
      restartPolicy: Always
      command: [sh, -c, "trap exit TERM; echo from-sidecar >>/scratch/order; httpd -f -p 8081 -h /scratch & wait"]
      startupProbe: {tcpSocket: {port: 8081}, periodSeconds: 3, timeoutSeconds: 30, failureThreshold: 100}
      resources: *small
      volumeMounts: *scratch
  containers:
    - name: main
      image: *image
      command: [sh, -c, "trap 'echo left-in-order; touch /scratch/alive; exit' TERM; cat /scratch/order; sleep inf & wait"]
      readinessProbe: {httpGet: {port: 8081, path: /ready}, periodSeconds: 3, timeoutSeconds: 30}
      livenessProbe: {exec: {command: [test, -e, /scratch/alive]}, periodSeconds: 10, timeoutSeconds: 60, failureThreshold: 1}
      resources: *small
      volumeMounts:
        - {name: scratch, mountPath: /scratch}
        - {name: setting, mountPath: /setting}
        - {name: secret, mountPath: /secret}
        - {name: projected, mountPath: /projected}
    - name: hog
      image: *image
      stdin: true
      command: [sh, -c, "trap exit TERM; read line; echo got-$line; read line; exec tail /dev/zero"]
      resources: {limits: {memory: 16Mi}}
