FROM python:3.14-slim
WORKDIR /build
COPY requirements-serve.txt pyproject.toml README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir -r requirements-serve.txt
RUN pip install --no-cache-dir --no-deps .
USER nobody
EXPOSE 8000
CMD ["llmssl", "serve", "/model", "--host", "0.0.0.0"]
