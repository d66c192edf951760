# As users.yaml, but the line that fails is set aside with its error, and the run goes on.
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

on_error:
  dead_letter:
    file:
      path: failed.jsonl
    processors:
      - mapping: 'root = {"error": @error, "line": content().string()}'
