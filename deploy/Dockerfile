# From the repository root: docker build --file deploy/Dockerfile --tag driftwire .
ARG PYTHON=3.15.1

# The full image has a C compiler, which Faust needs on arm64, where it has no wheel.
FROM python:${PYTHON}-trixie AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY driftwire driftwire
COPY agents agents
COPY models models
RUN python -m venv /opt/driftwire
RUN /opt/driftwire/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:${PYTHON}-slim-trixie
RUN useradd --uid 10001 --create-home driftwire
COPY --from=build /opt/driftwire /opt/driftwire
ENV PATH=/opt/driftwire/bin:$PATH PYTHONUNBUFFERED=1
# Compiles the kernels into the package, for any arm64 processor or any x86-64 one with AVX2. Others compile at first use.
# The demo adds the kernels that only a worker calls.
RUN export NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES= \
    && if [ "$(uname -m)" = x86_64 ]; then NUMBA_CPU_FEATURES=+avx2,+bmi,+bmi2,+fma,+lzcnt,+popcnt; fi \
    && driftwire compile \
    && driftwire demo --out /tmp/demo >/dev/null \
    && rm -r /tmp/demo
USER 10001
WORKDIR /home/driftwire
EXPOSE 9464
ENTRYPOINT ["driftwire"]
CMD ["worker"]
