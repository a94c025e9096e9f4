# Scales each worker role on its queues. Needs KEDA, in the namespace keda.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [access.yaml, scalers.yaml]
