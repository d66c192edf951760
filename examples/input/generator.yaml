# rp-connect-python run examples/input/generator.yaml
input:
  python:
    args:
      days: 3
    script: |
      from datetime import date, timedelta

      def read():
          for n in range(args["days"]):
              day = date(2024, 2, 28) + timedelta(days=n)
              yield Message({"day": day}, {"weekday": day.isoweekday()})

pipeline:
  processors:
    - mutation: root.weekday = @weekday

output:
  stdout: {}

http:
  enabled: false

logger:
  level: WARN
