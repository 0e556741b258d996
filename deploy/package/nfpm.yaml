# Read by deploy/package/build, which sets the variables.
name: weir
version: ${VERSION}
arch: ${GOARCH}
platform: linux
section: database
maintainer: weir maintainers
description: |
  Retention proxy for Redis Streams
  Applications connect to weir in place of Redis, and every stream is trimmed
  by one central policy.

# The unit reloads with /bin/kill, and TLS to Redis or S3 trusts the system's roots by default.
overrides:
  deb:
    depends: [ca-certificates, procps]
  rpm:
    depends: [ca-certificates, util-linux]
# weir runs without systemd, and anything stronger would pull it into containers.
suggests: [systemd]

contents:
  - src: ${STAGE}/weir
    dst: /usr/bin/weir
    expand: true
    file_info:
      mode: 0755
  - src: deploy/systemd/weir.service
    dst: /usr/lib/systemd/system/weir.service
    file_info:
      mode: 0644
  - src: deploy/systemd/weir.socket
    dst: /usr/lib/systemd/system/weir.socket
    file_info:
      mode: 0644
  - dst: /etc/weir
    type: dir
  - src: proxy.hcl
    dst: /etc/weir/proxy.hcl
    type: config|noreplace
    file_info:
      mode: 0644
  - src: ${STAGE}/doc
    dst: /usr/share/doc/weir
    type: tree
    expand: true

scripts:
  postinstall: deploy/package/postinstall
  preremove: deploy/package/preremove
