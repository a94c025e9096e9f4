apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: reads-weights.yaml
    target: {kind: Deployment, name: vllm|vl-reasoner|vl-diffusion}
  - path: holds-a-gpu.yaml
    target: {kind: Deployment, name: vllm|vl-diffusion}
  - path: cpu-triggers.yaml
    target: {kind: ScaledObject, name: cpu}
