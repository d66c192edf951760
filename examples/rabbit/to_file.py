from rp_connect.pipeline import JSONLSink, Pipeline, RabbitSource

source = RabbitSource("amqp://guest:guest@127.0.0.1:5672/", "samples", registry_url="http://127.0.0.1:8081")
Pipeline("samples").add_source(source).add_sink(JSONLSink("samples.jsonl")).run_sync()
