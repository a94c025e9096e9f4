apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels: &labels {app.kubernetes.io/name: redis}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: main
          image: redis:7.4.8
          command: [redis-server, /etc/redis/redis.conf, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: timeomni, key: REDIS_PASSWORD}
          ports: [{name: redis, containerPort: 6379}]
          readinessProbe:  # fails while the append-only file is replayed
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          resources:  # rewriting the append-only file can take as much memory again as `maxmemory`
            requests: {cpu: 500m, memory: 3Gi}
            limits: {memory: 6Gi}
          volumeMounts:
            - {name: config, mountPath: /etc/redis}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: redis}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app.kubernetes.io/name: redis}
  ports: [{name: redis, port: 6379}]
