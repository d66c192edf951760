# rp-connect-python run examples/objects/pickle.yaml
input:
  python:
    serializer: pickle
    script: |
      from fractions import Fraction

      read = [Fraction(1, 3), Fraction(3, 4)]

output:
  python:
    mode: process
    script: print(unpickle() * 2)

http:
  enabled: false

logger:
  level: WARN
