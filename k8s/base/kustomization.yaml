# `mini` on CPUs. It needs a Secret named timeomni, with REDIS_PASSWORD and TIMEOMNI_API_KEYS.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: timeomni
resources: [namespace.yaml, redis.yaml, gateway.yaml, workers.yaml, network.yaml]
components: [../components/pod-defaults]
configMapGenerator:
  - name: redis
    files: [redis.conf]
  - name: settings  # for every role; one that serves fewer models says so itself
    literals: [TIMEOMNI_MODEL=mini, OMP_NUM_THREADS=1]
