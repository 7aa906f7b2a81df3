# From the top of the checkout:   docker build -f containers/Dockerfile -t hybrid .
# BASE is any Debian or Ubuntu image. Behind a proxy with its own certificates, mount them and set SSL_CERT_FILE.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

ARG SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3 python3-pip \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/hybrid
COPY environment.yml pyproject.toml run README.md LICENSE ./
COPY hybrid hybrid
COPY demos demos
COPY meshes meshes
# An Ubuntu base has a user 1000 already. The number stays: it is usually the one that owns the host's files.
RUN export PIP_CERT=$SSL_CERT_FILE MAMBA_SSL_VERIFY=$SSL_CERT_FILE PIP_NO_CACHE_DIR=1 \
    && ./run python -m compileall -q hybrid \
    && rm -rf .env/mamba /root/.cache \
    && useradd --create-home --non-unique --uid 1000 hybrid \
    && install -d -m 1777 /data

# Also for runtimes that skip the entry point, as `apptainer exec` does.
ENV PATH=/opt/hybrid/.env/prefix/bin:$PATH CONDA_PREFIX=/opt/hybrid/.env/prefix \
    PYTHONNOUSERSITE=1 MKL_INTERFACE_LAYER=LP64,GNU
# With one container for each rank, the ranks are in different user namespaces.
ENV UCX_POSIX_USE_PROC_LINK=n MPIR_CVAR_CH4_CMA_ENABLE=0
USER hybrid
WORKDIR /data
ENTRYPOINT ["/opt/hybrid/run"]
CMD ["hybrid", "--help"]
