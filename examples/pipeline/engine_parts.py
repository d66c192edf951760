from statistics import median

from rp_connect.pipeline import FilterStage, Input, MapStage, Output, Pipeline, Processor

(
    Pipeline("orders")
    .add_source(Input({"file": {"paths": ["examples/orders.jsonl"], "scanner": {"batched_lines": {}}}}))
    .add_stage(FilterStage(lambda order: order["status"] != "cancelled"))
    .add_stage(Processor({"mapping": 'root = {"id": this.id, "prices": this.items.map_each(i -> i.price.number())}'}))
    .add_stage(MapStage(lambda order: {"id": order["id"], "median_price": round(median(order["prices"]), 2)}))
    .add_sink(Output({"stdout": {}}))
    .run_sync()
)
