# The stand-in engine, for the end-to-end tests on kind.
FROM python:3.12-slim
COPY image /standin
ENV PATH=/standin/bin:$PATH PYTHONPATH=/standin
