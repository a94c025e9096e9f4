apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: timeomni
spec:
  groups:
    - name: timeomni
      rules:
        - alert: TimeomniNoGateway
          expr: absent(up{job="timeomni", role="gateway"} == 1)
          for: 2m
          labels: {severity: critical}
          annotations: {summary: No gateway answers.}

        - alert: TimeomniRedisUnreachable
          expr: min(timeomni_broker_up) == 0
          for: 2m
          labels: {severity: critical}
          annotations: {summary: A gateway or worker cannot use Redis. Its log has the cause.}

        - alert: TimeomniNoWorker
          expr: max by (model, stage) (timeomni_workers) == 0
          for: 10m
          labels: {severity: critical}
          annotations: {summary: "No worker can run the {{ $labels.stage }} stage of {{ $labels.model }}."}

        - alert: TimeomniQueueStalled
          expr: >-
            max by (model, stage) (timeomni_queue_depth) > 0
            unless sum by (model, stage) (rate(timeomni_stage_duration_seconds_count[5m])) > 0
          for: 15m
          labels: {severity: critical}
          annotations: {summary: "Work waits for the {{ $labels.stage }} stage of {{ $labels.model }}, and none ends."}

        - alert: TimeomniRequestsFail
          expr: >-
            sum(rate(timeomni_request_duration_seconds_count{status=~"5.."}[5m]))
            / sum(rate(timeomni_request_duration_seconds_count[5m])) > 0.02
          for: 10m
          labels: {severity: critical}
          annotations: {summary: More than 2% of requests end in a server error.}

        - alert: TimeomniRequestsRefused
          expr: >-
            sum(rate(timeomni_request_duration_seconds_count{status="429"}[5m]))
            / sum(rate(timeomni_request_duration_seconds_count[5m])) > 0.02
          for: 10m
          labels: {severity: warning}
          annotations: {summary: More than 2% of requests are refused for lack of room. Add workers or memory.}

        - alert: TimeomniSlow
          expr: >-
            histogram_quantile(0.95,
              sum by (le) (rate(timeomni_request_duration_seconds_bucket{model="mini", status="200"}[5m]))) > 2.5
          for: 15m
          labels: {severity: warning}
          annotations: {summary: More than 5% of mini's answers take over 2.5 s.}

        - alert: TimeomniWorkersDie
          expr: sum by (model, stage) (increase(timeomni_retries_total{reason="worker_died"}[30m])) > 2
          labels: {severity: warning}
          annotations: {summary: "Workers keep dying in the {{ $labels.stage }} stage of {{ $labels.model }}."}
