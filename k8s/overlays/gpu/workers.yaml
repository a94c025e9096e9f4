apiVersion: apps/v1
kind: Deployment
metadata:
  name: vl-reasoner
  labels: &labels {app.kubernetes.io/name: timeomni, app.kubernetes.io/component: vl-reasoner}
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
            - {name: TIMEOMNI_MODEL, value: timeomni-vl}
            - {name: TIMEOMNI_VLLM_URL, value: "http://vllm:8000"}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 3Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: vl-reasoner}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/component: vl-reasoner}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vl-diffusion
  labels: &labels {app.kubernetes.io/name: timeomni, app.kubernetes.io/component: vl-diffusion}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
        - name: main
          image: timeomni-cuda
          args: [worker, diffusion, --host, 0.0.0.0, --port, "8000"]
          env:
            - {name: TIMEOMNI_MODEL, value: timeomni-vl}
            - {name: TIMEOMNI_DEVICE, value: cuda}
          resources:
            requests: {cpu: "2", memory: 16Gi}
            limits: {memory: 48Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: vl-diffusion}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/component: vl-diffusion}}
