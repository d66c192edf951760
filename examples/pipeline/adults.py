from rp_connect.pipeline import ConsoleSink, CSVSource, DeduplicateStage, FilterStage, JSONLSink, Pipeline, TypeCoercion

ctx = (
    Pipeline("adults")
    .add_source(CSVSource("examples/pipeline/people.csv"))
    .add_stage(TypeCoercion({"age": int}))
    .add_stage(FilterStage(lambda person: person["age"] >= 18))
    .add_stage(DeduplicateStage())
    .add_sink(JSONLSink("adults.jsonl"))
    .add_sink(ConsoleSink())
    .run_sync()
)
print(ctx.record_count, "adults")
