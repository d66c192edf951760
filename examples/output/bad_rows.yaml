# rp-connect-python run examples/output/bad_rows.yaml
input:
  python:
    batch_size: 3
    script: read = [4, 0, 5]

output:
  fallback:
    - python:
        batch: true
        script: |
          for message in messages:
              if message.value > 0:
                  print("shipped", message.value)
              else:
                  message.error = "no stock"
    - python:
        script: print("set aside", this, "after", metadata("fallback_error"))

http:
  enabled: false

logger:
  level: "OFF" # The log would repeat the error.
