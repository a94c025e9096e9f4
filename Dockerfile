# Four targets: slim, cuda, vllm, and cpu, which is the default. docs/images.md says which role runs in which.

FROM python:3.14.8-slim-bookworm AS base

FROM base AS builder
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/venv
WORKDIR /src
RUN pip install --no-cache-dir uv==0.14.1
RUN uv venv /opt/venv
COPY pyproject.toml constraints.txt ./

FROM builder AS wheel
COPY . ./
RUN uv build --wheel

# In each environment the dependencies come before the package, so that a change of code reuses their layer.
FROM builder AS slim-env
RUN printf '%s\n' torch diffusers transformers > left-out.txt \
    && uv pip install --requirements pyproject.toml --constraints constraints.txt --excludes left-out.txt
COPY --from=wheel /src/dist dist
RUN uv pip install --no-deps dist/*.whl

FROM builder AS cpu-env
ENV UV_TORCH_BACKEND=cpu
RUN uv pip install --requirements pyproject.toml --constraints constraints.txt
COPY --from=wheel /src/dist dist
RUN uv pip install --no-deps dist/*.whl

# torch's default build brings the CUDA libraries, and the host's runtime brings the driver.
FROM builder AS cuda-env
RUN uv pip install --requirements pyproject.toml --constraints constraints.txt
COPY --from=wheel /src/dist dist
RUN uv pip install --no-deps dist/*.whl

FROM base AS runtime
# LightGBM's wheel leaves OpenMP to the system.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists
# A new Docker volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --home-dir /tmp timeomni && install --directory --owner 10001 /weights
ENV PATH=/opt/venv/bin:$PATH HF_HOME=/weights/huggingface
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=2m \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["timeomni"]

FROM runtime AS slim
COPY --from=slim-env /opt/venv /opt/venv
CMD ["gateway", "--host", "0.0.0.0", "--port", "8000"]

FROM runtime AS cuda
# torch.compile builds the launchers of its kernels as the worker starts.
USER root
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -r /var/lib/apt/lists
USER 10001
# GKE mounts the driver at this path, and leaves it to the image to look there.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY --from=cuda-env /opt/venv /opt/venv
CMD ["worker", "diffusion", "--host", "0.0.0.0", "--port", "8000"]

FROM vllm/vllm-openai:v0.36.0 AS vllm
COPY --from=wheel /src/dist /src/dist
# The plugin needs only what vLLM has, so vLLM's own versions stay as they are.
# Its Python is older than the package asks for. The plugin's modules keep to 3.12: see [tool.ruff] in pyproject.toml.
RUN uv pip install --system --no-deps --python-version 3.14 /src/dist/*.whl
RUN useradd --uid 10001 --home-dir /tmp timeomni
# The last two keep vLLM's internal sockets, which have no authentication, on loopback.
ENV HOME=/tmp HF_HUB_OFFLINE=1 VLLM_NO_USAGE_STATS=1 VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo
USER 10001
WORKDIR /tmp
HEALTHCHECK --interval=10s --timeout=10s --start-period=30m \
    CMD ["python3", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["vllm", "serve"]
CMD ["--config", "/weights/vllm/vllm.yaml", "--host", "0.0.0.0", "--port", "8000"]

FROM runtime AS cpu
COPY --from=cpu-env /opt/venv /opt/venv
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
