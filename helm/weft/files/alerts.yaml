# Prometheus alert rules for Weft. docs/monitoring.md describes them.
groups:
  - name: weft
    rules:
      - alert: WeftTargetDown
        expr: up{job=~".*weft.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Prometheus cannot scrape {{ $labels.instance }} of job {{ $labels.job }}.'
          remedy: 'Check that the daemon runs with --metrics-listen and that Prometheus can reach the port. An agent serves metrics only once it has joined.'
      - alert: WeftNodesDown
        expr: max by (fabric) (weft_controller_nodes{state="down"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Nodes down in fabric {{ $labels.fabric }}: {{ $value }}.'
          remedy: '"weft status" names them. Run "weft doctor" on each, and remove from the configuration any that is gone for good.'
      - alert: WeftPathsDown
        expr: max by (fabric) (weft_controller_paths{state="down"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Sampled paths down in fabric {{ $labels.fabric }}: {{ $value }}.'
          remedy: '"weft status" names them, and "weft trace" on one end says why. Check firewalls and the addresses that agents advertise.'
      - alert: WeftControllerWithoutEtcd
        expr: weft_controller_etcd_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'Controller {{ $labels.instance }} is out of step with etcd and starts no sessions.'
          remedy: 'Read its log, and check that etcd has a quorum and room on its disks. Existing sessions go on.'
      - alert: WeftEtcdSlow
        expr: histogram_quantile(0.99, sum by (fabric, instance, le) (rate(weft_controller_etcd_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The slowest 1% of the commits of controller {{ $labels.instance }} take over 0.5 s.'
          remedy: 'Give etcd a faster disk or more CPU, and check the network between its members.'
      - alert: WeftAgentDisconnected
        expr: weft_agent_controller_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Node {{ $labels.node }} has no controller and can start no session.'
          remedy: 'Run "weft doctor" on the node. If all nodes are affected, check the controllers.'
      - alert: WeftEventsDropped
        expr: increase(weft_agent_events_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Node {{ $labels.node }} has dropped events, so the history has a gap.'
          remedy: 'Restore its connection to a controller, or find the client that publishes or connects in a loop.'
      - alert: WeftConfigBehind
        expr: weft_agent_config_revision < on (fabric) group_left () max by (fabric) (weft_controller_config_revision)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Node {{ $labels.node }} is still on revision {{ $value }} of the configuration.'
          remedy: 'Read the agent''s log for why it cannot enable the present one, and run "weft doctor" on the node.'
      - alert: WeftLinksFlapping
        expr: increase(weft_agent_session_resumes_total[10m]) > 10 * clamp_min(sum without (route) (weft_agent_sessions), 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The sessions of node {{ $labels.node }} keep losing their links.'
          remedy: 'Look for "link lost" in the agent''s log, which names the peer and the error. Check the network, and that neither agent is starved of CPU.'
      - alert: WeftSessionsFailing
        expr: sum by (fabric, node) (increase(weft_agent_session_ends_total{cause=~"link_lost|unreachable"}[10m])) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Sessions of node {{ $labels.node }} keep ending for want of a link.'
          remedy: '"weft session list" gives the reason for each, and "weft trace" on the node tries each path.'
      - alert: WeftRoundTripHigh
        expr: weft_agent_round_trip_max_seconds > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'A {{ $labels.route }} session of node {{ $labels.node }} has a round trip of over 250 ms.'
          remedy: 'The node''s page in the controller''s dashboard names the peer. Check for a saturated link or an agent that is starved of CPU.'
      - alert: WeftQuotaRefusals
        expr: rate(weft_agent_quota_refusals_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The {{ $labels.quota }} quota of node {{ $labels.node }} keeps refusing requests.'
          remedy: 'Look for "refused a client" in the agent''s log, which names the identity and the flag. Mend the client, or raise the quota.'
      - alert: WeftCertificateExpiring
        expr: |
          weft_certificate_expiry_timestamp_seconds - time()
            < clamp_max((weft_certificate_expiry_timestamp_seconds - weft_certificate_start_timestamp_seconds) / 4, 30 * 86400)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'The {{ $labels.certificate }} certificate of {{ $labels.instance }} is near its end or past it.'
          remedy: 'If it should renew itself, the daemon''s log says why it does not. Otherwise issue a new one; docs/security.md covers the CA''s.'
