labels:
  app.kubernetes.io/name: datax-rs
  app.kubernetes.io/instance: {name}
annotations:
  datax-rs/run-id: {run_id}
