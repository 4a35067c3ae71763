FROM python:3.11-slim
COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt /src && rm -r /src && useradd --create-home vcweb
USER vcweb
ENV VCWEB_HTTP_HOST=0.0.0.0
EXPOSE 8000
ENTRYPOINT ["vcweb"]
CMD ["demo"]
