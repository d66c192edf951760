# echo My voice is my passport | rp-connect-python run examples/rot13.yaml
input:
  stdin: {}

pipeline:
  processors:
    - python:
        script: |
          import codecs

          text = content().decode()
          root.original = text
          root.encoded = codecs.encode(text, "rot_13")

output:
  stdout: {}

http:
  enabled: false

logger:
  level: WARN
