# Two images that share their layers of Python, torch and the other libraries:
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
 && grep -E '^(msgspec|pyseccomp|safetensors)==' /constraints.txt >/pins/pypi.txt \
 && grep -E '^(cloudpickle|einops|joblib|lightgbm|narwhals|py-landlock|scikit-learn|scipy|threadpoolctl|xgboost-cpu)==' \
        /constraints.txt >/libraries.txt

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

# What else submissions may import.
FROM torch AS libraries
COPY --from=pins /libraries.txt /pins/
RUN pip install --quiet --no-cache-dir --root-user-action ignore --no-compile --requirement /pins/libraries.txt \
 && cd /opt/python/lib/python3.13/site-packages \
 && find scipy sklearn -type d -name tests -prune -exec rm -rf {} + \
 && python -m compileall -qq -j0 cloudpickle einops joblib lightgbm narwhals py_landlock scipy sklearn xgboost

# What untrusted code can read. It must never hold beds, graders or service.
FROM libraries AS sandbox
# The operator's own packages for open submissions, separated by commas.
ARG PACKAGES=""
RUN [ -z "$PACKAGES" ] || pip install --quiet --no-cache-dir --root-user-action ignore \
        --constraint /pins/libraries.txt --constraint /pins/pypi.txt $(echo "$PACKAGES" | tr , ' ')
COPY resolvent /opt/python/lib/python3.13/site-packages/resolvent
COPY sandbox /opt/python/lib/python3.13/site-packages/sandbox
RUN cd /opt/python/lib/python3.13/site-packages && chmod -R a+rX resolvent sandbox \
 && python -m compileall -q resolvent sandbox
USER 65534:65534

# The API and the worker.
FROM libraries AS service
COPY constraints.txt pyproject.toml /src/
RUN cd /src \
 && pip install --quiet --no-cache-dir --root-user-action ignore --constraint constraints.txt uv \
 && uv pip install --quiet --no-cache --system --compile-bytecode --constraint constraints.txt \
        --requirement pyproject.toml hatchling \
 && python -c "import torch; assert torch.version.cuda is None" \
 && useradd --uid 10001 --no-create-home --home-dir /data daedalus \
 && install --directory --owner daedalus /data /secrets
# What the operator's own closed-loop tasks import, separated by commas.
ARG TASK_PACKAGES=""
RUN [ -z "$TASK_PACKAGES" ] || uv pip install --quiet --no-cache --system --compile-bytecode \
        --constraint /src/constraints.txt $(echo "$TASK_PACKAGES" | tr , ' ')
ENV DAEDALUS_DATA=/data NUMBA_CACHE_DIR=/data/cache/numba
COPY . /src
RUN pip install --quiet --no-cache-dir --root-user-action ignore --no-deps --no-build-isolation /src
USER daedalus
