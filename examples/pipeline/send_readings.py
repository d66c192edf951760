from rp_connect.pipeline import IterableSource, KafkaSink, Pipeline

readings = ({"room": ["attic", "cellar"][n % 2], "celsius": 10 + n % 20} for n in range(1000))
sink = KafkaSink("127.0.0.1:9092", "temperatures", key=lambda reading: reading["room"])
Pipeline("send", IterableSource(readings), sinks=[sink]).run_sync()
