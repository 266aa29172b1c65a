ttlSecondsAfterFinished: 604800
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions:
        - type: DisruptionTarget
          status: "True"
    # These cannot pass. Status {transient}, a signal and a crash are retried.
    - action: FailJob
      onExitCodes:
        operator: In
        values: [1, 2]
