from urllib.parse import quote

import httpx


class AddCustomer:
    def __init__(self, url: str) -> None:
        self.client = httpx.AsyncClient(base_url=url, timeout=5)

    async def __call__(self, order: dict) -> dict:
        response = await self.client.get(f"/customers/{quote(order['customer'], safe='')}.json")
        return order | {"customer": response.raise_for_status().json()}

    async def close(self) -> None:
        await self.client.aclose()
