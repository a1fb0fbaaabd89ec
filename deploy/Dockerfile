# Two images from one lock file: `gateway`, which has no torch, and `worker`, which has everything.

FROM python:3.11.14-slim-bookworm AS base
ENV PATH=/opt/ratoon/bin:$PATH PYTHONUNBUFFERED=1

FROM base AS build
ENV UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
RUN pip install --no-cache-dir uv==0.14.0
WORKDIR /source
COPY pyproject.toml uv.lock ./

FROM build AS wheel
COPY . .
RUN uv build --wheel --out-dir /wheel

FROM build AS gateway-packages
RUN uv export --quiet --frozen --no-dev --no-emit-project --output-file requirements.txt \
    --prune ai-edge-quantizer --prune litert-torch --prune safetensors --prune scipy \
    --prune threadpoolctl --prune matplotlib --prune timm --prune torch --prune torchvision
RUN uv venv /opt/ratoon && uv pip install --python /opt/ratoon --no-deps --require-hashes -r requirements.txt

FROM build AS worker-packages
RUN uv export --quiet --frozen --no-dev --no-emit-project --output-file requirements.txt
RUN uv venv /opt/ratoon && uv pip install --python /opt/ratoon --no-deps --require-hashes -r requirements.txt

# Ratoon's own code is a layer apart, so that a change to it does not copy gigabytes of packages again.
FROM wheel AS code
RUN uv venv /opt/ratoon && uv pip install --python /opt/ratoon --prefix /code --no-deps /wheel/*.whl

FROM base AS runtime
# A new named volume takes the owner and mode of the folder that it is mounted on.
RUN groupadd --gid 10001 ratoon \
    && useradd --uid 10001 --gid 10001 --create-home ratoon \
    && install -d -o ratoon -g ratoon -m 0750 /keys /signing /weights \
    && install -d -o ratoon -g ratoon -m 0770 /data
WORKDIR /home/ratoon
USER 10001:10001

FROM runtime AS worker
COPY --from=worker-packages /opt/ratoon /opt/ratoon
COPY --from=code /code /opt/ratoon
ENV HF_HOME=/weights HF_HUB_DISABLE_TELEMETRY=1
CMD ["ratoon", "worker"]

FROM runtime AS gateway
COPY --from=gateway-packages /opt/ratoon /opt/ratoon
COPY --from=code /code /opt/ratoon
EXPOSE 8000
CMD ["ratoon", "gateway", "--host", "0.0.0.0"]
