# Stands in for mambaorg/micromamba: Debian, micromamba, and a default user who is not root.
FROM daedalus-stand-in-debian
ENV MAMBA_ROOT_PREFIX=/opt/conda SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
USER 57439
