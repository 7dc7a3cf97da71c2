# The API and the workers. The context is the repository's root.
ARG BASE_IMAGE=debian:12-slim
FROM ${BASE_IMAGE}

RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates git openssh-client python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/cukiln/bin:$PATH
COPY requirements.lock /opt/
RUN python3 -m venv /opt/cukiln \
    && pip install -q --no-cache-dir --require-hashes -r /opt/requirements.lock

COPY pyproject.toml README.md /source/
COPY recipes /source/recipes
COPY service /source/service
COPY workers /source/workers
RUN pip install -q --no-cache-dir --no-deps --no-build-isolation /source && rm -r /source

COPY docker/entrypoint.sh docker/make-secrets.sh /opt/
ENTRYPOINT ["sh", "/opt/entrypoint.sh"]
CMD ["cukiln", "--help"]
