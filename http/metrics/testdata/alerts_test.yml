# For "promtool test rules". Each alert is silent after 20 minutes, and fires after 40.
rule_files: [../alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="exo",instance="a"}', values: 1x20 0x20}
    alert_rule_test:
      - {alertname: ExoNodeDown, eval_time: 20m}
      - alertname: ExoNodeDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, instance: a, severity: warning}
            exp_annotations: {summary: "a does not answer. Check that it is awake and that exo runs there."}
  - interval: 1m
    input_series:
      - {series: 'exo_is_master{job="exo",instance="a"}', values: 1x41}
      - {series: 'exo_is_master{job="exo",instance="b"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: ExoClusterSplit, eval_time: 20m}
      - alertname: ExoClusterSplit
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, severity: critical}
            exp_annotations: {summary: "The nodes have 2 masters. /state/peerProblems says why they do not meet."}
  - interval: 1m
    input_series:
      - {series: 'exo_master_changes_total{job="exo",instance="a"}', values: 1x10 2x9 3+1x20}
    alert_rule_test:
      - {alertname: ExoMasterFlapping, eval_time: 20m}
      - alertname: ExoMasterFlapping
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, instance: a, severity: warning}
            exp_annotations: {summary: "a keeps changing its master. Look for a weak link or a computer that sleeps."}
  - interval: 1m
    input_series:
      - {series: 'exo_peer_problems{job="exo",instance="a"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: ExoPeerUnreachable, eval_time: 20m}
      - alertname: ExoPeerUnreachable
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, instance: a, severity: warning}
            exp_annotations: {summary: "a hears of a node that it cannot talk to. /state/peerProblems says why."}
  - interval: 1m
    input_series:
      - {series: 'exo_instances{job="exo",instance="a",state="parked"}', values: 0x20 1x20}
      - {series: 'exo_instances{job="exo",instance="b",state="parked"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: ExoInstanceParked, eval_time: 20m}
      - alertname: ExoInstanceParked
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, severity: critical}
            exp_annotations: {summary: "A model failed five times in a row and is not served. /state/instanceStatus has the cause."}
  - interval: 1m
    input_series:
      - {series: 'exo_instances{job="exo",instance="a",state="waiting"}', values: 0x17 1x22}
    alert_rule_test:
      - {alertname: ExoInstanceWaiting, eval_time: 20m}
      - alertname: ExoInstanceWaiting
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, severity: critical}
            exp_annotations: {summary: "A model fits on none of the nodes that are left. /state/instanceStatus has the figures."}
  - interval: 1m
    input_series:
      - {series: 'exo_runner_failures_total{job="exo",instance="a",cause="exit"}', values: 0x10 1x9 2+1x20}
    alert_rule_test:
      - {alertname: ExoRunnersFailing, eval_time: 20m}
      - alertname: ExoRunnersFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, instance: a, severity: warning}
            exp_annotations: {summary: "Runners keep failing on a. Its log has their last output."}
  - interval: 1m
    input_series:
      - {series: 'exo_requests_total{job="exo",instance="a",outcome="stop"}', values: 0+9x41}
      - {series: 'exo_requests_total{job="exo",instance="a",outcome="error"}', values: 0x20 1+1x20}
      - {series: 'exo_requests_total{job="exo",instance="a",outcome="refused"}', values: 0x41}
    alert_rule_test:
      - {alertname: ExoRequestsFailing, eval_time: 20m}
      - alertname: ExoRequestsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, severity: critical}
            exp_annotations: {summary: "10% of requests fail or are refused."}
  - interval: 1m
    input_series:
      - {series: 'exo_num_requests_waiting{job="exo",instance="a",model_name="m"}', values: 0x15 3x25}
    alert_rule_test:
      - {alertname: ExoRequestsQueueing, eval_time: 20m}
      - alertname: ExoRequestsQueueing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, model_name: m, severity: warning}
            exp_annotations: {summary: "m has had a queue for 10 minutes. Place another instance of it."}
  - interval: 1m
    input_series:
      - {series: 'exo_kv_cache_usage_perc{job="exo",instance="a",model_name="m"}', values: 0.5x20 0.95x20}
    alert_rule_test:
      - {alertname: ExoCacheNearlyFull, eval_time: 20m}
      - alertname: ExoCacheNearlyFull
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, instance: a, model_name: m, severity: warning}
            exp_annotations: {summary: "Requests fill the cache of m. Place it with a larger context_length or on more nodes."}
  - interval: 1m
    input_series:
      - {series: 'exo_downloads{job="exo",instance="a",state="failed"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: ExoDownloadFailed, eval_time: 20m}
      - alertname: ExoDownloadFailed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, instance: a, state: failed, severity: warning}
            exp_annotations: {summary: "A download has failed on a. /state/downloads has the cause."}
  - interval: 1m
    input_series:
      - {series: 'exo_node_disk_available_bytes{job="exo",instance="a"}', values: 50x20 2x20}
      - {series: 'exo_node_disk_total_bytes{job="exo",instance="a"}', values: 100x41}
    alert_rule_test:
      - {alertname: ExoDiskNearlyFull, eval_time: 20m}
      - alertname: ExoDiskNearlyFull
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, instance: a, severity: warning}
            exp_annotations: {summary: "The disk for models on a is nearly full. Delete a model."}
  - interval: 1m
    input_series:
      - {series: 'exo_event_log_failures_total{job="exo",instance="a"}', values: 0x30 1x10}
    alert_rule_test:
      - {alertname: ExoEventLogUnwritable, eval_time: 20m}
      - alertname: ExoEventLogUnwritable
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, instance: a, severity: critical}
            exp_annotations: {summary: "a could not write its event log, which makes management calls time out. Check its disk."}
  - interval: 1m
    input_series:
      - {series: 'exo_kernel_fallback{job="exo",instance="a",model_name="m",operation="GatherMM"}', values: _x21 1x20}
    alert_rule_test:
      - {alertname: ExoKernelFallback, eval_time: 20m}
      - alertname: ExoKernelFallback
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: exo, instance: a, model_name: m, operation: GatherMM, severity: warning}
            exp_annotations: {summary: "m runs GatherMM on stock MLX on a, which is far slower. Its log has the warning."}
