# Two images that share one layer of Python and torch:
#   docker build --target sandbox -t daedalus-sandbox .
#   docker build --target service -t daedalus .
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2-debian12-slim

FROM ${MICROMAMBA_IMAGE} AS base
USER root
ENV PATH=/opt/python/bin:/usr/sbin:/usr/bin LANG=C.UTF-8
ENTRYPOINT []

# Picks out the few pins that the large layer depends on, so that changing another does not rebuild it.
FROM base AS pins
COPY constraints.txt /
RUN mkdir /pins \
 && sed -n 's/^torch==/pytorch-cpu=/p; s/^numpy==/numpy=/p' /constraints.txt >/pins/conda.txt \
 && grep -E '^(msgspec|pyseccomp|safetensors)==' /constraints.txt >/pins/pypi.txt

# PyPI's torch for Linux brings several GB of CUDA, so the CPU build comes from conda-forge.
FROM base AS torch
COPY --from=pins /pins /pins
RUN micromamba create --yes --quiet --root-prefix /tmp/mamba --prefix /opt/python --channel conda-forge \
        python=3.13 pip --file /pins/conda.txt \
 && rm -rf /tmp/mamba \
 && pip install --quiet --no-cache-dir --root-user-action ignore --requirement /pins/pypi.txt \
 && cd /opt/python \
 && rm -rf include conda-meta share/doc share/man share/terminfo lib/terminfo lib/*.a \
        lib/libmkl_blacs* lib/libmkl_scalapack* lib/libmkl_cdft* \
 && find lib/python3.13/site-packages -type d -name tests -prune -exec rm -rf {} + \
 && python -m compileall -qq -j0 lib/python3.13 \
 && python -c "import pyseccomp, torch; assert torch.version.cuda is None"

# What untrusted code can read. It must never hold beds, graders or service.
FROM torch AS sandbox
COPY resolvent /opt/python/lib/python3.13/site-packages/resolvent
COPY sandbox /opt/python/lib/python3.13/site-packages/sandbox
RUN cd /opt/python/lib/python3.13/site-packages && chmod -R a+rX resolvent sandbox \
 && python -m compileall -q resolvent sandbox
USER 65534:65534

# The API and the worker.
FROM torch AS service
COPY constraints.txt pyproject.toml /src/
RUN cd /src \
 && pip install --quiet --no-cache-dir --root-user-action ignore --constraint constraints.txt uv \
 && uv pip install --quiet --no-cache --system --compile-bytecode --constraint constraints.txt \
        --requirement pyproject.toml hatchling \
 && python -c "import torch; assert torch.version.cuda is None" \
 && useradd --uid 10001 --no-create-home --home-dir /data daedalus \
 && install --directory --owner daedalus /data /secrets
ENV DAEDALUS_DATA=/data NUMBA_CACHE_DIR=/data/cache/numba
COPY . /src
RUN pip install --quiet --no-cache-dir --root-user-action ignore --no-deps --no-build-isolation /src
USER daedalus
