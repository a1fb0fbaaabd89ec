# Prometheus alert rules. They expect the gateways to be scraped as the job `ratoon`.
groups:
  - name: ratoon
    rules:
      - alert: RatoonGatewayDown
        expr: up{job="ratoon"} == 0
        for: 5m
        annotations: {summary: "A gateway does not answer. Devices keep their photos and their models."}
      - alert: RatoonStoreDown
        expr: ratoon_store_up == 0
        for: 5m
        annotations: {summary: "The {{ $labels.store }} cannot be reached; the gateway's log has the cause."}
      - alert: RatoonErrors
        expr: sum(rate(ratoon_request_seconds_count{status=~"5.."}[10m])) / sum(rate(ratoon_request_seconds_count{route!~"alive|ready|metrics"}[10m])) > 0.05
        for: 10m
        annotations: {summary: "Over 5% of requests fail."}
      - alert: RatoonDiskLow
        expr: ratoon_home_free_bytes < 2e9
        for: 10m
        annotations: {summary: "RATOON_HOME has under 2 GB left."}
      - alert: RatoonNoWorker
        expr: max(ratoon_job_wait_seconds) > 86400
        annotations: {summary: "A job has waited a day for a worker. Is one running for each lane?"}
      - alert: RatoonJobKeepsFailing
        expr: max(ratoon_job_failures) >= 3
        annotations: {summary: "A job keeps failing; `ratoon status` has its cause."}
      - alert: RatoonGateKeepsRefusing
        expr: max(ratoon_gate_refusals) >= 5
        annotations: {summary: "A project's gate keeps refusing candidates; see `ratoon status`."}
      - alert: RatoonManifestExpires
        expr: min(ratoon_manifest_life_share) < 0.5
        annotations: {summary: "A manifest is not being signed again. Is the sweep running, and has it the key?"}
      - alert: RatoonWarningUndelivered
        expr: max(ratoon_undelivered_warnings) > 0
        for: 3m
        annotations: {summary: "A model on offer lacks a toxic warning. Is the sweep running, and has it the key?"}
      - alert: RatoonManifestBehind
        expr: max(ratoon_manifests_behind) > 0
        for: 3m
        annotations: {summary: "A rollback or a promotion has reached no device. Is the sweep running, and has it the key?"}
      - alert: RatoonReleaseFailing
        expr: max(ratoon_failing_releases) > 0
        for: 10m
        annotations: {summary: "Devices without standing report that a release fails; see `ratoon rollout show`."}
      - alert: RatoonPhotosDamaged
        expr: max(ratoon_damaged_photos) > 0
        annotations: {summary: "Photos are missing or damaged; `ratoon check` names them."}
      - alert: RatoonWebhookFails
        expr: max(ratoon_unsent_events) > 0
        for: 1h
        annotations: {summary: "The webhook does not take its events."}
      - alert: RatoonRestoreAtRisk
        expr: max(ratoon_restore_risks) > 0
        for: 1h
        annotations: {summary: "A restore would lose a new signing key, or undo a revocation; see `ratoon status`."}
