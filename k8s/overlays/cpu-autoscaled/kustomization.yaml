# `mini`, scaled by KEDA and watched by the Prometheus operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: timeomni
resources: [../../base]
components: [../../components/images, ../../components/keda, ../../../monitoring]
