# The demo. Its log shows the password of admin.
services:
  demo:
    build: .
    ports: ["127.0.0.1:8000:8000"]
    read_only: true
    tmpfs: [/tmp]
