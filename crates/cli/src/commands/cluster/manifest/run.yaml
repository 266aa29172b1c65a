apiVersion: v1
kind: ConfigMap
metadata:
  name: {name}
{metadata}
immutable: true
data:
  job.json: |
{job}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {name}-work
{metadata}
spec:
  completionMode: Indexed
  completions: {groups}
  parallelism: {groups}
  backoffLimitPerIndex: 6
  maxFailedIndexes: 0
{retries}
{pod}
      initContainers:
{prepare}
      containers:
{work}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {name}-finish
{metadata}
spec:
  backoffLimit: 6
{retries}
{pod}
      initContainers:
{prepare_to_finish}
      containers:
{finish}
