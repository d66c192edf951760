# Start examples/input/paged_server.py, and then: rp-connect-python run examples/input/paged_api.yaml
input:
  python:
    batch_size: 100
    args:
      url: ${API_URL:http://127.0.0.1:8000}
    script: |
      import httpx

      async def read():
          async with httpx.AsyncClient(base_url=args["url"]) as client:
              path = "/products"
              while path:
                  page = (await client.get(path)).raise_for_status().json()
                  for product in page["products"]:
                      yield product
                  path = page["next"]

output:
  stdout: {}

http:
  enabled: false

logger:
  level: WARN
