FROM python:3.11-slim
RUN --mount=target=/src pip install --no-cache-dir -c /src/constraints.txt /src \
    && useradd --uid 10001 vcweb
# A number, or Kubernetes cannot tell that it is not root. It writes nowhere but /tmp.
USER 10001
# "::" is every address, of IPv6 and of IPv4.
ENV VCWEB_HTTP_HOST=:: PYTHONUNBUFFERED=1
EXPOSE 8000
ENTRYPOINT ["vcweb"]
CMD ["demo"]
