# rp-connect-python run examples/output/sqlite.yaml
input:
  file:
    paths: [examples/orders.jsonl]

output:
  python:
    batch: true
    batching:
      count: 500
      period: 100ms
    connect: |
      import sqlite3

      db = sqlite3.connect("orders.db")
      db.execute("create table if not exists orders (id integer primary key, status text)")
    script: |
      with db:  # One transaction, committed before the batch is acknowledged.
          db.executemany("insert or replace into orders values (:id, :status)", this)
    close: |
      print(db.execute("select status, count(*) from orders group by status").fetchall())
      db.close()

http:
  enabled: false

logger:
  level: WARN
