apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: vl-reasoner
spec:
  scaleTargetRef: {name: vl-reasoner}
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: redis-streams
      authenticationRef: {name: redis}
      metadata: {address: "redis.timeomni.svc:6379", stream: "timeomni:queue:timeomni-vl:reason:interactive", streamLength: "16"}
    - type: redis-streams
      authenticationRef: {name: redis}
      metadata: {address: "redis.timeomni.svc:6379", stream: "timeomni:queue:timeomni-vl:reason:bulk", streamLength: "64"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: vllm
spec:
  scaleTargetRef: {name: vllm}
  minReplicaCount: 1
  maxReplicaCount: 2
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 900}  # loading the weights again takes minutes
  triggers:
    - type: redis-streams
      authenticationRef: {name: redis}
      metadata: {address: "redis.timeomni.svc:6379", stream: "timeomni:queue:timeomni-vl:reason:interactive", streamLength: "32"}
    - type: redis-streams
      authenticationRef: {name: redis}
      metadata: {address: "redis.timeomni.svc:6379", stream: "timeomni:queue:timeomni-vl:reason:bulk", streamLength: "128"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: vl-diffusion
spec:
  scaleTargetRef: {name: vl-diffusion}
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 900}  # loading the weights again takes minutes
  triggers:
    - type: redis-streams
      authenticationRef: {name: redis}
      metadata: {address: "redis.timeomni.svc:6379", stream: "timeomni:queue:timeomni-vl:generate:interactive", streamLength: "2"}
    - type: redis-streams
      authenticationRef: {name: redis}
      metadata: {address: "redis.timeomni.svc:6379", stream: "timeomni:queue:timeomni-vl:generate:bulk", streamLength: "16"}
