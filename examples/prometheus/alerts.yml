# Alert rules for the metrics of `hookspot serve`. Add this file to `rule_files`.
groups:
  - name: hookspot
    rules:
      # A JVM may die before the next scrape, so this one does not wait, and lasts a while.
      - alert: HookspotOutOfMemory
        expr: max_over_time(hookspot_out_of_memory[15m]) == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.main }} has run out of memory"

      - alert: HookspotHeapNearlyFull
        expr: hookspot_heap_nearly_full == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The heap of {{ $labels.main }} is nearly full"

      - alert: HookspotClassDominatesHeap
        expr: |
          hookspot_class_bytes{class!="(other)"}
            / ignoring (class) group_left hookspot_heap_max_bytes > 0.4
          and ignoring (class) hookspot_census_exact == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.class }} fills {{ $value | humanizePercentage }} of the heap of {{ $labels.main }}"

      # The lowest size has risen over three periods of two hours, by 2% of the heap in the last.
      # Taking the lowest keeps a sawtooth from counting.
      - alert: HookspotClassKeepsGrowing
        expr: |
          (
            min_over_time(hookspot_class_bytes{class!="(other)"}[2h])
              - min_over_time(hookspot_class_bytes[2h] offset 2h)
          ) / ignoring (class) group_left hookspot_heap_max_bytes > 0.02
          and min_over_time(hookspot_class_bytes[2h] offset 2h) > min_over_time(hookspot_class_bytes[2h] offset 4h)
          and min_over_time(hookspot_class_bytes[30m]) > min_over_time(hookspot_class_bytes[2h])
          and ignoring (class) hookspot_census_exact == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.class }} has grown for hours in {{ $labels.main }}"

      - alert: HookspotLeakWillFillHeap
        expr: |
          1 / hookspot_leak_bytes_per_second
            * ignoring (holder, class) group_left () (hookspot_heap_max_bytes - hookspot_live_bytes) < 86400
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.holder $labels.class }} will fill the heap of {{ $labels.main }} in {{ $value | humanizeDuration }}"

      - alert: HookspotLeakWillReachLimit
        expr: hookspot_limit_reached_in_seconds{limit!="heap"} < 86400
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: "A leak takes {{ $labels.main }} to its {{ $labels.limit }} limit in {{ $value | humanizeDuration }}"

      # Without fresh censuses the rules above see nothing. The agent's `interval` option asks for them.
      - alert: HookspotCensusIsStale
        expr: hookspot_census_age_seconds > 7200 or hookspot_censuses_total == 0 or hookspot_up == 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "No recent heap census from {{ $labels.main }}"
