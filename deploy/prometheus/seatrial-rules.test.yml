# promtool test rules seatrial-rules.test.yml
rule_files:
  - seatrial-rules.yml
evaluation_interval: 1m

tests:
  - name: a fault fires at once, and ends when it clears
    interval: 1m
    input_series:
      - series: seatrial_finding_open{id="7", subject="n1/gpu2", kind="ecc", action="reset", state="faulty", acknowledged="false", maintenance="false"}
        values: 1 1 stale
    alert_rule_test:
      - eval_time: 0m
        alertname: SeatrialFault
        exp_alerts:
          - exp_labels: {severity: critical, id: "7", subject: n1/gpu2, kind: ecc, action: reset, state: faulty, acknowledged: "false", maintenance: "false"}
            exp_annotations:
              summary: "n1/gpu2 is faulty: ecc"
              description: "Action: reset. See finding 7 in `seatrial findings`."
      - eval_time: 2m
        alertname: SeatrialFault

  - name: what is simulated, acknowledged, in maintenance or well is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="seatrial"}', values: 1x30}
      - {series: 'seatrial_finding_open{state="faulty", acknowledged="true", maintenance="false"}', values: 1x30}
      - {series: 'seatrial_finding_open{state="faulty", acknowledged="false", maintenance="true"}', values: 1x30}
      - {series: 'seatrial_finding_open{state="faulty", acknowledged="false", maintenance="false", simulated="true"}', values: 1x30}
      - {series: 'seatrial_node_up{node="sim1", simulated="true"}', values: 0x30}
      - {series: 'seatrial_node_up{node="n1"}', values: 0x30}
      - {series: 'seatrial_node_maintenance{node="n1"}', values: 1x30}
      - {series: 'seatrial_device_sample_valid{node="n1", device="gpu0"}', values: 0x30}
      - {series: seatrial_slurm_up, values: 1x30}
      - {series: seatrial_slurm_held_back_nodes, values: 0x30}
      - {series: seatrial_webhook_failures_total, values: 0 1x29}
      - {series: seatrial_webhook_pending_changes, values: 1 0x29}
    promql_expr_test:
      - {eval_time: 25m, expr: ALERTS, exp_samples: []}

  - name: what lasts fires
    interval: 1m
    input_series:
      - {series: 'up{job="seatrial"}', values: 0x30}
      - {series: 'seatrial_finding_open{node="n1", state="warning", acknowledged="false", maintenance="false"}', values: 1x30}
      - {series: 'seatrial_finding_open{node="n1", state="untested", part="kernel log", acknowledged="false", maintenance="false"}', values: 1x30}
      - {series: 'seatrial_finding_open{node="n2", state="untested", part="kernel log", acknowledged="false", maintenance="false"}', values: 1x30}
      - {series: 'seatrial_node_up{node="n1"}', values: 1x30}
      - {series: 'seatrial_node_up{node="n3"}', values: 0x30}
      - {series: 'seatrial_device_sample_valid{node="n1", device="gpu0"}', values: 0x30}
      - {series: 'seatrial_device_sample_valid{node="n3", device="gpu0"}', values: 0x30}
      - {series: seatrial_slurm_up, values: 0x30}
      - {series: seatrial_slurm_held_back_nodes, values: 2x30}
      - {series: seatrial_webhook_failures_total, values: 0+1x30}
      - {series: seatrial_webhook_pending_changes, values: 3x30}
    promql_expr_test:
      - eval_time: 1m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="SeatrialDrainLimitReached"}', value: 1}
      - eval_time: 20m
        expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="SeatrialWarning", node="n1"}', value: 1}
          - {labels: '{alertname="SeatrialUnchecked"}', value: 1}
          - {labels: '{alertname="SeatrialNodeSilent", node="n3"}', value: 1}
          - {labels: '{alertname="SeatrialReadingsInvalid", node="n1"}', value: 1}
          - {labels: '{alertname="SeatrialCollectorDown"}', value: 1}
          - {labels: '{alertname="SeatrialDrainLimitReached"}', value: 1}
          - {labels: '{alertname="SeatrialCannotDrain"}', value: 1}
          - {labels: '{alertname="SeatrialWebhookFailing"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: SeatrialUnchecked
        exp_alerts:
          - exp_labels: {severity: warning, part: kernel log}
            exp_annotations: {summary: "2 subjects are not being checked: kernel log"}
