# The image of a sandbox on AWS. Add the toolchains and harnesses that your agents need. See docs/sandbox.md.
FROM public.ecr.aws/lambda/microvms:al2023-minimal
RUN dnf install -y bash findutils gcc git gzip make nodejs npm python3 python3-pip shadow-utils tar && dnf clean all
RUN useradd --uid 1000 --home-dir /work/home --no-create-home agent && install -d -o agent /work /work/home /work/project
RUN git config --system user.name Trama && git config --system user.email agent@trama.invalid
COPY bootstrap /usr/local/bin/trama-sandbox
RUN chmod 755 /usr/local/bin/trama-sandbox
USER agent
ENV HOME=/work/home LANG=C.UTF-8 CI=1 PATH=/work/home/.local/bin:/usr/local/bin:/usr/bin
EXPOSE 8080
CMD ["trama-sandbox"]
