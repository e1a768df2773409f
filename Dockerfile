FROM python:3.12-slim AS build
WORKDIR /source
COPY requirements/runtime.txt requirements/runtime.txt
RUN python -m venv /opt/modelrecipe
RUN /opt/modelrecipe/bin/pip install --no-cache-dir --no-deps --only-binary :all: -r requirements/runtime.txt
COPY pyproject.toml pyproject.toml
COPY README.md README.md
COPY manifests/recipes manifests/recipes
COPY operator operator
RUN /opt/modelrecipe/bin/pip install --no-cache-dir --no-deps .
RUN /opt/modelrecipe/bin/pip uninstall --yes pip

FROM python:3.12-slim
COPY --from=build /opt/modelrecipe /opt/modelrecipe
ENV PATH=/opt/modelrecipe/bin:$PATH
USER 1000:1000
ENTRYPOINT ["modelrecipe"]
CMD ["operator"]
