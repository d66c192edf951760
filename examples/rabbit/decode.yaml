input:
  amqp_0_9:
    urls: ["amqp://guest:guest@127.0.0.1:5672/"]
    queue: samples
    nack_reject_patterns: [InvalidMessageError]

pipeline:
  processors:
    - python:
        function: rp_connect.rabbit:Decode
        args: { registry: "http://127.0.0.1:8081", subject: sample, version: 1 }

output:
  reject_errored:
    stdout: {}
