# Run with: promtool test rules deploy/prometheus/alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: WeftTargetDown fires only for Weft
    interval: 1m
    input_series:
      - {series: 'up{job="weft-agent",instance="a"}', values: 0x30}
      - {series: 'up{job="weft-agent",instance="b"}', values: 1x30}
      - {series: 'up{job="other",instance="c"}', values: 0x30}
    alert_rule_test:
      - {alertname: WeftTargetDown, eval_time: 4m}
      - alertname: WeftTargetDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: weft-agent, instance: a, severity: warning}
            exp_annotations:
              summary: 'Prometheus cannot scrape a of job weft-agent.'
              remedy: 'Check that the daemon runs with --metrics-listen and that Prometheus can reach the port. An agent serves metrics only once it has joined.'
  - name: WeftNodesDown fires once for all replicas
    interval: 1m
    input_series:
      - {series: 'weft_controller_nodes{fabric="f",instance="c1",state="down"}', values: 0 2x30}
      - {series: 'weft_controller_nodes{fabric="f",instance="c2",state="down"}', values: 0 2x30}
      - {series: 'weft_controller_nodes{fabric="f",instance="c1",state="disabled"}', values: 5x30}
    alert_rule_test:
      - {alertname: WeftNodesDown, eval_time: 2m}
      - alertname: WeftNodesDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {fabric: f, severity: critical}
            exp_annotations:
              summary: 'Nodes down in fabric f: 2.'
              remedy: '"weft status" names them. Run "weft doctor" on each, and remove from the configuration any that is gone for good.'
  - name: WeftPathsDown fires, but not for paths that are up
    interval: 1m
    input_series:
      - {series: 'weft_controller_paths{fabric="f",instance="c1",state="down"}', values: 0 1x30}
      - {series: 'weft_controller_paths{fabric="f",instance="c1",state="up"}', values: 9x30}
    alert_rule_test:
      - {alertname: WeftPathsDown, eval_time: 5m}
      - alertname: WeftPathsDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {fabric: f, severity: warning}
            exp_annotations:
              summary: 'Sampled paths down in fabric f: 1.'
              remedy: '"weft status" names them, and "weft trace" on one end says why. Check firewalls and the addresses that agents advertise.'
  - name: WeftControllerWithoutEtcd fires, but not for a short break
    interval: 1m
    input_series:
      - {series: 'weft_controller_etcd_connected{fabric="f",instance="c1"}', values: 1 0 1 0x30}
    alert_rule_test:
      - {alertname: WeftControllerWithoutEtcd, eval_time: 2m}
      - alertname: WeftControllerWithoutEtcd
        eval_time: 5m
        exp_alerts:
          - exp_labels: {fabric: f, instance: c1, severity: critical}
            exp_annotations:
              summary: 'Controller c1 is out of step with etcd and starts no sessions.'
              remedy: 'Read its log, and check that etcd has a quorum and room on its disks. Existing sessions go on.'
  - name: WeftEtcdSlow fires for the slow replica alone
    interval: 1m
    input_series:
      - {series: 'weft_controller_etcd_commit_duration_seconds_bucket{fabric="f",instance="c1",le="0.5"}', values: 0+90x30}
      - {series: 'weft_controller_etcd_commit_duration_seconds_bucket{fabric="f",instance="c1",le="1"}', values: 0+100x30}
      - {series: 'weft_controller_etcd_commit_duration_seconds_bucket{fabric="f",instance="c1",le="+Inf"}', values: 0+100x30}
      - {series: 'weft_controller_etcd_commit_duration_seconds_bucket{fabric="f",instance="c2",le="0.5"}', values: 0+100x30}
      - {series: 'weft_controller_etcd_commit_duration_seconds_bucket{fabric="f",instance="c2",le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: WeftEtcdSlow, eval_time: 9m}
      - alertname: WeftEtcdSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {fabric: f, instance: c1, severity: warning}
            exp_annotations:
              summary: 'The slowest 1% of the commits of controller c1 take over 0.5 s.'
              remedy: 'Give etcd a faster disk or more CPU, and check the network between its members.'
  - name: WeftAgentDisconnected fires, but not for one that comes back
    interval: 1m
    input_series:
      - {series: 'weft_agent_controller_connected{fabric="f",node="n1"}', values: 1 0x30}
      - {series: 'weft_agent_controller_connected{fabric="f",node="n2"}', values: 1 0 1x30}
    alert_rule_test:
      - {alertname: WeftAgentDisconnected, eval_time: 2m}
      - alertname: WeftAgentDisconnected
        eval_time: 4m
        exp_alerts:
          - exp_labels: {fabric: f, node: n1, severity: critical}
            exp_annotations:
              summary: 'Node n1 has no controller and can start no session.'
              remedy: 'Run "weft doctor" on the node. If all nodes are affected, check the controllers.'
  - name: WeftEventsDropped fires, but not for old drops or a restart
    interval: 1m
    input_series:
      - {series: 'weft_agent_events_dropped_total{fabric="f",node="n1"}', values: 0x4 7x30}
      - {series: 'weft_agent_events_dropped_total{fabric="f",node="n2"}', values: 9x4 0x30}
    alert_rule_test:
      - {alertname: WeftEventsDropped, eval_time: 4m}
      - alertname: WeftEventsDropped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {fabric: f, node: n1, severity: warning}
            exp_annotations:
              summary: 'Node n1 has dropped events, so the history has a gap.'
              remedy: 'Restore its connection to a controller, or find the client that publishes or connects in a loop.'
  - name: WeftConfigBehind fires against its own fabric
    interval: 1m
    input_series:
      - {series: 'weft_agent_config_revision{fabric="f",node="n1"}', values: 3x30}
      - {series: 'weft_agent_config_revision{fabric="f",node="n2"}', values: 4x30}
      - {series: 'weft_controller_config_revision{fabric="f",instance="c1"}', values: 4x30}
      - {series: 'weft_controller_config_revision{fabric="g",instance="c9"}', values: 8x30}
    alert_rule_test:
      - {alertname: WeftConfigBehind, eval_time: 4m}
      - alertname: WeftConfigBehind
        eval_time: 6m
        exp_alerts:
          - exp_labels: {fabric: f, node: n1, severity: warning}
            exp_annotations:
              summary: 'Node n1 is still on revision 3 of the configuration.'
              remedy: 'Read the agent''s log for why it cannot enable the present one, and run "weft doctor" on the node.'
  - name: WeftLinksFlapping fires in proportion to the sessions
    interval: 1m
    input_series:
      - {series: 'weft_agent_session_resumes_total{fabric="f",node="n1"}', values: 0+5x30}
      - {series: 'weft_agent_sessions{fabric="f",node="n1",route="tcp"}', values: 2x30}
      - {series: 'weft_agent_session_resumes_total{fabric="f",node="n2"}', values: 0+5x30}
      - {series: 'weft_agent_sessions{fabric="f",node="n2",route="tcp"}', values: 100x30}
    alert_rule_test:
      - {alertname: WeftLinksFlapping, eval_time: 6m}
      - alertname: WeftLinksFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {fabric: f, node: n1, severity: warning}
            exp_annotations:
              summary: 'The sessions of node n1 keep losing their links.'
              remedy: 'Look for "link lost" in the agent''s log, which names the peer and the error. Check the network, and that neither agent is starved of CPU.'
  - name: WeftSessionsFailing fires, but not for orderly ends
    interval: 1m
    input_series:
      - {series: 'weft_agent_session_ends_total{fabric="f",node="n1",cause="link_lost"}', values: 0+1x30}
      - {series: 'weft_agent_session_ends_total{fabric="f",node="n2",cause="peer_left"}', values: 0+9x30}
    alert_rule_test:
      - {alertname: WeftSessionsFailing, eval_time: 5m}
      - alertname: WeftSessionsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {fabric: f, node: n1, severity: warning}
            exp_annotations:
              summary: 'Sessions of node n1 keep ending for want of a link.'
              remedy: '"weft session list" gives the reason for each, and "weft trace" on the node tries each path.'
  - name: WeftRoundTripHigh fires, but not for a spike
    interval: 1m
    input_series:
      - {series: 'weft_agent_round_trip_max_seconds{fabric="f",node="n1",route="relay"}', values: 0.4x30}
      - {series: 'weft_agent_round_trip_max_seconds{fabric="f",node="n2",route="tcp"}', values: 0.4 0.4 0.001x30}
    alert_rule_test:
      - {alertname: WeftRoundTripHigh, eval_time: 9m}
      - alertname: WeftRoundTripHigh
        eval_time: 11m
        exp_alerts:
          - exp_labels: {fabric: f, node: n1, route: relay, severity: warning}
            exp_annotations:
              summary: 'A relay session of node n1 has a round trip of over 250 ms.'
              remedy: 'The node''s page in the controller''s dashboard names the peer. Check for a saturated link or an agent that is starved of CPU.'
  - name: WeftQuotaRefusals fires, but not for one burst
    interval: 1m
    input_series:
      - {series: 'weft_agent_quota_refusals_total{fabric="f",node="n1",quota="names"}', values: 0+1x30}
      - {series: 'weft_agent_quota_refusals_total{fabric="f",node="n2",quota="rate"}', values: 0 500x30}
    alert_rule_test:
      - {alertname: WeftQuotaRefusals, eval_time: 4m}
      - alertname: WeftQuotaRefusals
        eval_time: 8m
        exp_alerts:
          - exp_labels: {fabric: f, node: n1, quota: names, severity: warning}
            exp_annotations:
              summary: 'The names quota of node n1 keeps refusing requests.'
              remedy: 'Look for "refused a client" in the agent''s log, which names the identity and the flag. Mend the client, or raise the quota.'
  - name: WeftCertificateExpiring fires in the last quarter of a short life, and not months ahead in a long one
    interval: 1m
    input_series:
      - {series: 'weft_certificate_start_timestamp_seconds{fabric="f",instance="c1",certificate="own"}', values: 0x30}
      - {series: 'weft_certificate_expiry_timestamp_seconds{fabric="f",instance="c1",certificate="own"}', values: 1200x30}
      - {series: 'weft_certificate_start_timestamp_seconds{fabric="f",instance="c1",certificate="ca"}', values: -300000000x30}
      - {series: 'weft_certificate_expiry_timestamp_seconds{fabric="f",instance="c1",certificate="ca"}', values: 9000000x30}
    alert_rule_test:
      - {alertname: WeftCertificateExpiring, eval_time: 15m}
      - alertname: WeftCertificateExpiring
        eval_time: 22m
        exp_alerts:
          - exp_labels: {fabric: f, instance: c1, certificate: own, severity: critical}
            exp_annotations:
              summary: 'The own certificate of c1 is near its end or past it.'
              remedy: 'If it should renew itself, the daemon''s log says why it does not. Otherwise issue a new one; docs/security.md covers the CA''s.'
