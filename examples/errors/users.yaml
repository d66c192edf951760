# Keeps two fields of each user. The second line makes the script raise, which stops the run.
input:
  file:
    paths: [examples/errors/users.jsonl]

pipeline:
  processors:
    - python:
        script: |
          root.id = this["id"]
          root.email = this["email"].lower()

output:
  stdout: {}
