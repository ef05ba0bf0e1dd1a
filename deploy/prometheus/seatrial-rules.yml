# The collector has judged the readings already, and holds a finding until it has been absent for a while.
# So these rules set no thresholds. They leave out what is simulated, acknowledged or in maintenance.
groups:
  - name: seatrial-fleet
    rules:
      - alert: SeatrialFault
        expr: seatrial_finding_open{state="faulty", acknowledged="false", maintenance="false", simulated=""}
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.subject }} is faulty: {{ $labels.kind }}"
          description: "Action: {{ $labels.action }}. See finding {{ $labels.id }} in `seatrial findings`."

      - alert: SeatrialWarning
        expr: seatrial_finding_open{state="warning", acknowledged="false", maintenance="false", simulated=""}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.subject }} has a warning: {{ $labels.kind }}"
          description: "Action: {{ $labels.action }}. See finding {{ $labels.id }} in `seatrial findings`."

      - alert: SeatrialUnchecked
        expr: |
          count by (job, instance, kind, part) (
            seatrial_finding_open{state="untested", kind!="offline", acknowledged="false", maintenance="false", simulated=""}
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} subjects are not being checked: {{ or $labels.part $labels.kind }}"

      - alert: SeatrialNodeSilent
        expr: seatrial_node_up{simulated=""} == 0 unless seatrial_node_maintenance == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The agent of {{ $labels.node }} is not connected"

      - alert: SeatrialReadingsInvalid
        expr: |
          count by (job, instance, node) (seatrial_device_sample_valid{simulated=""} == 0)
          and seatrial_node_up == 1 unless seatrial_node_maintenance == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} devices of {{ $labels.node }} give no valid readings"

  - name: seatrial-collector
    rules:
      - alert: SeatrialCollectorDown
        expr: up{job="seatrial"} == 0 or absent(up{job="seatrial"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Seatrial's collector cannot be scraped, so its other alerts are silent"

      - alert: SeatrialDrainLimitReached
        expr: seatrial_slurm_held_back_nodes > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} faulty nodes stay in service because of --slurm-drain-limit"

      - alert: SeatrialCannotDrain
        expr: seatrial_slurm_up == 0 or seatrial_slurm_unmatched_nodes > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Slurm does not answer, refuses, or does not know a faulty node: see the collector's log"

      - alert: SeatrialWebhookFailing
        expr: increase(seatrial_webhook_failures_total[70m]) > 0 and seatrial_webhook_pending_changes > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The webhook takes no messages: see the collector's log"
