# Alert rules for a Prometheus that scrapes every node of one cluster under the job "exo".
groups:
  - name: exo
    rules:
      - alert: ExoNodeDown
        expr: up{job="exo"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Check that it is awake and that exo runs there."
      - alert: ExoClusterSplit
        expr: sum by (job) (exo_is_master) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The nodes have {{ $value }} masters. /state/peerProblems says why they do not meet."
      - alert: ExoMasterFlapping
        expr: increase(exo_master_changes_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps changing its master. Look for a weak link or a computer that sleeps."
      - alert: ExoPeerUnreachable
        expr: exo_peer_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} hears of a node that it cannot talk to. /state/peerProblems says why."
      - alert: ExoInstanceParked
        expr: max by (job) (exo_instances{state="parked"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A model failed five times in a row and is not served. /state/instanceStatus has the cause."
      - alert: ExoInstanceWaiting
        expr: max by (job) (exo_instances{state="waiting"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A model fits on none of the nodes that are left. /state/instanceStatus has the figures."
      - alert: ExoRunnersFailing
        expr: sum by (job, instance) (increase(exo_runner_failures_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "Runners keep failing on {{ $labels.instance }}. Its log has their last output."
      - alert: ExoRequestsFailing
        expr: sum by (job) (rate(exo_requests_total{outcome=~"error|refused"}[5m])) / sum by (job) (rate(exo_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail or are refused."
      - alert: ExoRequestsQueueing
        expr: sum by (job, model_name) (exo_num_requests_waiting) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model_name }} has had a queue for 10 minutes. Place another instance of it."
      - alert: ExoCacheNearlyFull
        expr: exo_kv_cache_usage_perc > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests fill the cache of {{ $labels.model_name }}. Place it with a larger context_length or on more nodes."
      - alert: ExoKernelFallback
        expr: exo_kernel_fallback > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model_name }} runs {{ $labels.operation }} on stock MLX on {{ $labels.instance }}, which is far slower. Its log has the warning."
      - alert: ExoDownloadFailed
        expr: exo_downloads{state="failed"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A download has failed on {{ $labels.instance }}. /state/downloads has the cause."
      - alert: ExoDiskNearlyFull
        expr: exo_node_disk_available_bytes / exo_node_disk_total_bytes < 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk for models on {{ $labels.instance }} is nearly full. Delete a model."
      - alert: ExoEventLogUnwritable
        expr: increase(exo_event_log_failures_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not write its event log, which makes management calls time out. Check its disk."
