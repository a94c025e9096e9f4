# The cpu role serves both models.
- op: add
  path: /spec/triggers/-
  value:
    type: redis-streams
    authenticationRef: {name: redis}
    metadata: {address: "redis.timeomni.svc:6379", stream: "timeomni:queue:timeomni-vl:prepare:interactive", streamLength: "8"}
- op: add
  path: /spec/triggers/-
  value:
    type: redis-streams
    authenticationRef: {name: redis}
    metadata: {address: "redis.timeomni.svc:6379", stream: "timeomni:queue:timeomni-vl:prepare:bulk", streamLength: "200"}
- op: add
  path: /spec/triggers/-
  value:
    type: redis-streams
    authenticationRef: {name: redis}
    metadata: {address: "redis.timeomni.svc:6379", stream: "timeomni:queue:timeomni-vl:finish:interactive", streamLength: "8"}
- op: add
  path: /spec/triggers/-
  value:
    type: redis-streams
    authenticationRef: {name: redis}
    metadata: {address: "redis.timeomni.svc:6379", stream: "timeomni:queue:timeomni-vl:finish:bulk", streamLength: "200"}
