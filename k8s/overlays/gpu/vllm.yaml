apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
  labels: &labels {app.kubernetes.io/name: vllm, app.kubernetes.io/component: vllm}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
        - name: main
          image: timeomni-vllm
          args: [--config, /weights/vllm/vllm.yaml, --host, 0.0.0.0, --port, "8000"]
          ports: [{name: http, containerPort: 8000}]
          startupProbe:
            httpGet: {path: /health, port: http}
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:  # thoughts in hand end first; a reasoner repeats any that do not
              sleep: {seconds: 30}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 32Gi}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes:
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
      terminationGracePeriodSeconds: 60
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: vllm}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/component: vllm}}
---
apiVersion: v1
kind: Service
metadata:
  name: vllm
spec:
  selector: {app.kubernetes.io/component: vllm}
  ports: [{name: http, port: 8000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reasoner-to-vllm
spec:
  podSelector: {matchLabels: {app.kubernetes.io/component: vllm}}
  policyTypes: [Ingress, Egress]  # and nothing goes out
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/component: vl-reasoner}}
      ports: [{port: 8000}]
