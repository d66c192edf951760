"""A paged API on this machine, for paged_api.yaml. Its one argument is the port, 8000 by default."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

PRODUCTS = [{"id": n, "name": f"product {n}"} for n in range(250)]
PAGE_SIZE = 100


class Products(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        start = int(parse_qs(urlsplit(self.path).query).get("start", ["0"])[0])
        end = start + PAGE_SIZE
        page = {"products": PRODUCTS[start:end], "next": f"/products?start={end}" if end < len(PRODUCTS) else None}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())


HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), Products).serve_forever()
