apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  strategy:  # an update that started the new pod first would wait for ever on a cluster with no spare GPU
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: 1}
            limits: {nvidia.com/gpu: 1}
