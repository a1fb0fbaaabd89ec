"""The baselines: an empty route, and an upload handler as one would first write it. The same server runs them."""

import gc
import io
import sys
import uuid

import uvicorn
from fastapi import FastAPI, Response, UploadFile
from PIL import Image
from sqlalchemy import create_engine, text

from ratoon.stores import Stores

stores, app = Stores(), FastAPI()
engine = create_engine(stores.config.database(), pool_size=16)


@app.get("/healthz")
async def empty():
    return Response()


@app.post("/observations", status_code=201)
def upload(image: UploadFile):
    content, name = image.file.read(), uuid.uuid4().hex
    Image.open(io.BytesIO(content)).load()
    stores.objects.put(f"plain/{name[:2]}/{name}", content)
    with engine.begin() as connection:
        connection.execute(text("INSERT INTO plain VALUES (:name)"), {"name": name})
    return {"id": name}


if __name__ == "__main__":
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE IF NOT EXISTS plain (name text PRIMARY KEY)"))
    gc.freeze()
    uvicorn.run(app, port=int(sys.argv[-1]), log_level="warning")
