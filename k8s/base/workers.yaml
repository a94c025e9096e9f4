# No Deployment states its replicas, so that applying it again never undoes an autoscaler's choice.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cpu
  labels: &labels {app.kubernetes.io/name: timeomni, app.kubernetes.io/component: cpu}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
        - name: main
          image: timeomni-slim
          args: [worker, cpu, --host, 0.0.0.0, --port, "8000"]
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 3Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: cpu}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/component: cpu}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reasoner
  labels: &labels {app.kubernetes.io/name: timeomni, app.kubernetes.io/component: reasoner}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
        - name: main
          image: timeomni-cpu
          args: [worker, reasoner, --host, 0.0.0.0, --port, "8000"]
          env:
            - {name: TIMEOMNI_MODEL, value: mini}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: reasoner}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/component: reasoner}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: diffusion
  labels: &labels {app.kubernetes.io/name: timeomni, app.kubernetes.io/component: diffusion}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
        - name: main
          image: timeomni-cpu
          args: [worker, diffusion, --host, 0.0.0.0, --port, "8000"]
          env:
            - {name: TIMEOMNI_MODEL, value: mini}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: diffusion}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/component: diffusion}}
