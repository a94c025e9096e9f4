apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: redis
spec:
  secretTargetRef: [{parameter: password, name: timeomni, key: REDIS_PASSWORD}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: keda-to-redis
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: redis}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: keda}}
      ports: [{port: 6379}]
