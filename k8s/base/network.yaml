apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nothing-comes-in
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: anyone-to-gateway
spec:
  podSelector: {matchLabels: {app.kubernetes.io/component: gateway}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: roles-to-redis
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: redis}}
  policyTypes: [Ingress, Egress]  # and nothing goes out
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: timeomni}}
      ports: [{port: 6379}]
