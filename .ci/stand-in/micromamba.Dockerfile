# Stands in for mambaorg/micromamba: Debian, micromamba, and a default user who is not root.
ARG DEBIAN_IMAGE
FROM ${DEBIAN_IMAGE}
ENV MAMBA_ROOT_PREFIX=/opt/conda SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
USER 57439
