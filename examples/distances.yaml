# A numpy step over a whole batch: rp-connect-python run examples/distances.yaml < examples/distances.stdin
input:
  stdin:
    scanner:
      batched_lines: {}

pipeline:
  processors:
    - python:
        batch: true
        args:
          depot: [51.5, -0.1]
        init: |
          import numpy as np

          lat0, lon0 = np.radians(args["depot"])
        script: |
          lat, lon = np.radians([[stop["lat"], stop["lon"]] for stop in this]).T
          chord = np.sin((lat - lat0) / 2) ** 2 + np.cos(lat0) * np.cos(lat) * np.sin((lon - lon0) / 2) ** 2
          km = np.round(2 * 6371 * np.arcsin(np.sqrt(chord)), 1)
          for message, stop, distance in zip(messages, this, km.tolist()):
              message.value = {"name": stop["name"], "km": distance}

output:
  stdout: {}

http:
  enabled: false

logger:
  level: WARN
