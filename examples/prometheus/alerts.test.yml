# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - { series: 'hookspot_heap_max_bytes{main="app"}', values: 10000x120 }
      - { series: 'hookspot_live_bytes{main="app"}', values: 6400x120 }
      - { series: 'hookspot_census_exact{main="app"}', values: 1x120 }
      - { series: 'hookspot_census_age_seconds{main="app"}', values: 60x120 }
      - { series: 'hookspot_census_age_seconds{main="idle"}', values: 0+300x120 }
      - { series: 'hookspot_class_bytes{main="app",class="Large"}', values: 4500x120 }
      - { series: 'hookspot_class_bytes{main="app",class="(other)"}', values: 5000+20x120 }
      - { series: 'hookspot_class_bytes{main="app",class="Leaking"}', values: 0+20x120 }
      - { series: 'hookspot_class_bytes{main="app",class="Cache"}', values: 0+40x60 2400x60 }
      - series: 'hookspot_class_bytes{main="app",class="Sawtooth"}'
        values: 0+100x19 0+100x19 0+100x19 0+100x19 0+100x19 0+100x19
      - { series: 'hookspot_leak_bytes_per_second{main="app",holder="field A.fast",class="B"}', values: 1x120 }
      - { series: 'hookspot_leak_bytes_per_second{main="app",holder="field A.slow",class="B"}', values: 0.01x120 }
      - { series: 'hookspot_limit_reached_in_seconds{main="app",limit="heap"}', values: 3600x120 }
      - { series: 'hookspot_limit_reached_in_seconds{main="store",limit="cgroup"}', values: 7200x120 }
      - { series: 'hookspot_heap_nearly_full{main="app"}', values: 0x120 }
      - { series: 'hookspot_heap_nearly_full{main="dying"}', values: 0 1 1 1 }
      - { series: 'hookspot_out_of_memory{main="app"}', values: 0x120 }
      - { series: 'hookspot_out_of_memory{main="dying"}', values: 0 0 0 1 }
    alert_rule_test:
      - eval_time: 10m
        alertname: HookspotHeapNearlyFull
        exp_alerts:
          - exp_labels: { severity: critical, main: dying }
            exp_annotations: { summary: The heap of dying is nearly full }
      - eval_time: 25m
        alertname: HookspotOutOfMemory
        exp_alerts:
          - exp_labels: { severity: critical, main: dying }
            exp_annotations: { summary: dying has run out of memory }
      - eval_time: 1h
        alertname: HookspotClassDominatesHeap
        exp_alerts:
          - exp_labels: { severity: warning, main: app, class: Large }
            exp_annotations: { summary: Large fills 45% of the heap of app }
      - eval_time: 8h
        alertname: HookspotClassKeepsGrowing
        exp_alerts:
          - exp_labels: { severity: warning, main: app, class: Leaking }
            exp_annotations: { summary: Leaking has grown for hours in app }
      - eval_time: 1h
        alertname: HookspotLeakWillFillHeap
        exp_alerts:
          - exp_labels: { severity: critical, main: app, holder: field A.fast, class: B }
            exp_annotations: { summary: field A.fast will fill the heap of app in 1h 0m 0s }
      - eval_time: 1h
        alertname: HookspotLeakWillReachLimit
        exp_alerts:
          - exp_labels: { severity: critical, main: store, limit: cgroup }
            exp_annotations: { summary: A leak takes store to its cgroup limit in 2h 0m 0s }
      - eval_time: 4h
        alertname: HookspotCensusIsStale
        exp_alerts:
          - exp_labels: { severity: info, main: idle }
            exp_annotations: { summary: No recent heap census from idle }
