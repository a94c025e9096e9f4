apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  progressDeadlineSeconds: 3600
  template:
    spec:
      initContainers:
        - name: wait-for-weights  # the Job writes this file last
          image: timeomni-slim
          command: [sh, -c, "until test -f /weights/vllm/vllm.yaml; do sleep 5; done"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: weights, mountPath: /weights, readOnly: true}]
      containers:
        - name: main
          env: [{name: HF_HUB_OFFLINE, value: "1"}]
          startupProbe: {periodSeconds: 10, failureThreshold: 180}  # 29 GB in 30 minutes is 16 MB/s
          volumeMounts: [{name: weights, mountPath: /weights, readOnly: true}]
      volumes:
        - name: weights
          persistentVolumeClaim: {claimName: weights}
