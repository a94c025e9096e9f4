# For `promtool test rules`, beside the spec of alerts.yaml saved as rules.yaml.
rule_files: [rules.yaml]
tests:
  - name: a healthy service, with callers' mistakes and one restart, raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="timeomni", role="gateway", instance="a"}', values: 1x40}
      - {series: 'up{job="timeomni", role="gateway", instance="b"}', values: 0x40}
      - {series: timeomni_broker_up, values: 1x28 0 1x10}
      - {series: 'timeomni_workers{model="mini", stage="generate"}', values: 1x26 0x3 1x10}
      - {series: 'timeomni_queue_depth{model="mini", stage="generate", lane="bulk"}', values: 900x40}
      - {series: 'timeomni_queue_depth{model="mini", stage="finish", lane="bulk"}', values: 0x40}
      - {series: 'timeomni_stage_duration_seconds_count{model="mini", stage="generate"}', values: 0+50x40}
      - {series: 'timeomni_request_duration_seconds_count{status="200"}', values: 0+100x40}
      - {series: 'timeomni_request_duration_seconds_count{status="422"}', values: 0+50x40}
      - {series: 'timeomni_request_duration_seconds_count{status="429"}', values: 0+1x40}
      - {series: 'timeomni_request_duration_seconds_count{status="503"}', values: 0+1x40}
      - {series: 'timeomni_request_duration_seconds_bucket{model="mini", status="200", le="2.5"}', values: 0+99x40}
      - {series: 'timeomni_request_duration_seconds_bucket{model="mini", status="200", le="5"}', values: 0+100x40}
      - {series: 'timeomni_request_duration_seconds_bucket{model="mini", status="200", le="+Inf"}', values: 0+100x40}
      - {series: 'timeomni_retries_total{model="mini", stage="generate", reason="worker_died"}', values: 0x20 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="timeomni", role="gateway"}', values: 0x40}
      - {series: 'up{job="timeomni", role="cpu"}', values: 1x40}
      - {series: 'timeomni_broker_up{instance="a"}', values: 1x40}
      - {series: 'timeomni_broker_up{instance="b"}', values: 0x40}
      - {series: 'timeomni_workers{model="mini", stage="reason"}', values: 0x40}
      - {series: 'timeomni_queue_depth{model="mini", stage="reason", lane="bulk"}', values: 3x40}
      - {series: 'timeomni_request_duration_seconds_count{status="200"}', values: 0+100x40}
      - {series: 'timeomni_request_duration_seconds_count{status="429"}', values: 0+5x40}
      - {series: 'timeomni_request_duration_seconds_count{status="500"}', values: 0+5x40}
      - {series: 'timeomni_request_duration_seconds_bucket{model="mini", status="200", le="2.5"}', values: 0+90x40}
      - {series: 'timeomni_request_duration_seconds_bucket{model="mini", status="200", le="5"}', values: 0+100x40}
      - {series: 'timeomni_request_duration_seconds_bucket{model="mini", status="200", le="+Inf"}', values: 0+100x40}
      - {series: 'timeomni_retries_total{model="mini", stage="generate", reason="worker_died"}', values: 0x20 1 2 3x20}
    promql_expr_test:
      - expr: count by (alertname, stage) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TimeomniNoGateway"}', value: 1}
          - {labels: '{alertname="TimeomniRedisUnreachable"}', value: 1}
          - {labels: '{alertname="TimeomniNoWorker", stage="reason"}', value: 1}
          - {labels: '{alertname="TimeomniQueueStalled", stage="reason"}', value: 1}
          - {labels: '{alertname="TimeomniRequestsFail"}', value: 1}
          - {labels: '{alertname="TimeomniRequestsRefused"}', value: 1}
          - {labels: '{alertname="TimeomniSlow"}', value: 1}
          - {labels: '{alertname="TimeomniWorkersDie", stage="generate"}', value: 1}
