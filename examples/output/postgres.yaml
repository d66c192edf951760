# Needs `pip install "psycopg[binary]"`, and a database:
# DATABASE_URL=postgresql://localhost/shop rp-connect-python run examples/output/postgres.yaml
input:
  file:
    paths: [examples/orders.jsonl]

output:
  python:
    batch: true
    batching:
      count: 500
      period: 100ms
    args:
      url: ${DATABASE_URL}
    connect: |
      import psycopg

      db = psycopg.connect(args["url"], autocommit=True, connect_timeout=5)
      db.execute("create table if not exists orders (id bigint primary key, status text not null)")
    script: |
      with db.transaction(), db.cursor() as cursor:  # The batch is stored whole or not at all.
          cursor.executemany("insert into orders values (%(id)s, %(status)s) on conflict do nothing", this)
    close: db.close()

http:
  enabled: false

logger:
  level: WARN
