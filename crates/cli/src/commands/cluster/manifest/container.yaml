- name: {verb}
  image: {image}
  command: [datax-rs]
  args: {arguments}
  env:
{passwords}
  resources:
    requests:
      cpu: "{cpu}"
      memory: {memory}{limits}
  securityContext:
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities:
      drop: [ALL]
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
    - name: job
      mountPath: /etc/datax-rs
      readOnly: true
