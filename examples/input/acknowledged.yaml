# rp-connect-python run examples/input/acknowledged.yaml
input:
  python:
    function: jobs.py:Jobs
    args:
      sizes: [10, 5000, 20]
    auto_replay_nacks: false

output:
  switch:
    cases:
      - check: this > 1000
        output:
          reject: too large
      - output:
          stdout: {}

http:
  enabled: false

logger:
  level: WARN
