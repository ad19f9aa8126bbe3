# Serves the shop example. For your own agent, change the last COPY and the extras.
FROM python:3.12-slim

WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY governed governed
COPY cli cli
RUN pip install --no-cache-dir --constraint constraints.txt ".[server,postgres,rules]"

# A volume takes its owner from the folder that it is mounted on.
RUN useradd --system app && install -d -o app /data /keys/own /keys/public /keys/witness /keys/replica-1 /keys/replica-2

WORKDIR /app
COPY examples/shop manifests/shop.json deploy/principals.yaml ./
USER app
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/ready')"]
ENTRYPOINT ["governed"]
CMD ["serve", "agent.yaml", "--manifest", "shop.json", "--principals", "principals.yaml", "--host", "0.0.0.0", "--ledger", "/data/ledger", "--state", "/data/state"]
