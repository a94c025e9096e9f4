# For Kubernetes. Needs the Prometheus operator, with Prometheus in the namespace monitoring.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [alerts.yaml, scraping.yaml]
configMapGenerator:
  - name: dashboard
    files: [timeomni.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}  # Grafana's sidecar loads ConfigMaps with this label
