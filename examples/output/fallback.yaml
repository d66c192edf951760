# rp-connect-python run examples/output/fallback.yaml
input:
  python:
    batch_size: 3
    script: read = [4, 0, 5]

output:
  fallback:
    - python:
        script: |
          if this == 0:
              raise ValueError("no stock")
          print("shipped", this)
    - python:
        script: print("set aside", this, "after", metadata("fallback_error"))

http:
  enabled: false

logger:
  level: "OFF" # The log would share standard output, and repeat the error.
